"""The rules that drop rows, and their verdicts."""
