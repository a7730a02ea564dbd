"""The edits of `train`, a file for each. `registry` also lists those that new text gets too."""
