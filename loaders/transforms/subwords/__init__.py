"""The tokenizers' own ways to sample a cut, in whole arrays and from a key for each word."""
