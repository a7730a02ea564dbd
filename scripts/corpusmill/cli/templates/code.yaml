# Source code. Paths are relative to this file: name your own in place of sample/.
# `corpusmill preview` shows what the rules would drop.
corpora:
  sources:
    format: documents   # a row for each file; or jsonl, parquet, huggingface, ...
    lang: python
    splits: {train: "sample/code/**/*.py"}

datasets:
  code:
    corpora: [sources]
    lang: python
    tokenizer: {type: bytelevel, vocab_size: 300}   # keeps white space; 32000 or more for real code
    holdout: {valid: 1}                             # 1000 or more for real code
    clean:                    # `quality` and `language` are for prose, and would drop good code
      drop_control: true
      max_chars: 1000000      # generated files
      max_word_chars: 1000    # minified code and encoded data
      min_letter_share: 0.25  # tables of numbers
      dedup: true
      # near_dedup: {threshold: 0.9}   # for forks and vendored copies; it also drops look-alike tables
