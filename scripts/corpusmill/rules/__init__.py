"""The rules that drop rows, a file for each. `registry` lists them, and `base` says what one is."""
