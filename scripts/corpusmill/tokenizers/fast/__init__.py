"""The word cache: each distinct word is tokenized once. docs/tokenizers.md says why it is exact."""
