"""The word cache: each distinct word is tokenized once.

It gives exactly the library's ids, for these reasons:

- A cut is before a space, and only after a safe character. A character is safe if no piece has it
  before a space, no added token ends in it, and the tokenizer's own normalizer and pre-tokenizer
  treat the text on either side of that space as they would alone. Each is probed on first sight.
- A word keeps its context. Within a row it is tokenized after a letter and a space, and the letter
  is taken off again. A row's first word has an entry of its own.
- Kernels imitate BPE, unigram and WordPiece. The library tokenizes a word that holds an added
  token, and every word of any other model.
- SentencePiece sums a unigram's scores along the row in float32, so rounding decides between
  equally good cuts. The cache keeps the same sum, and cuts a word anew wherever rounding could
  outweigh the lead of its best cut.

The libraries' versions are capped at those that have passed `make bench-exact`.
"""

LITTLE_TEXT = 2**20  # bytes; up to here, loading the kernels would take longer than they save
