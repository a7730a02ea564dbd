"""The word cache: each distinct word is tokenized once. docs/tokenizers.md says why it is exact."""

LITTLE_TEXT = 2**20  # bytes; up to here, loading the kernels would take longer than they save
