"""Learning a BPE's merges: a new byte-level tokenizer, or more tokens for a pretrained one."""
