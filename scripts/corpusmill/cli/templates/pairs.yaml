# Sentence pairs, for translation. Paths are relative to this file: name your own in place of
# sample/. `corpusmill preview` shows what the rules would drop.
corpora:
  phrases:
    format: parallel    # or tsv, tmx, wmt, ...
    langs: [de, en]
    splits: {train: sample/train, valid: sample/valid, test: sample/test}

datasets:
  mt:
    corpora: [phrases]
    pairs: [[de, en]]
    tokenizer: {type: sentencepiece, model: bpe, vocab_size: 600}   # 8000 or more for real text
    clean:
      drop_control: true
      drop_untranslated: true
      max_word_chars: 50
      min_letter_share: 0.5
      # language: true      # for a crawl; it needs the `language` extra
      keep:
        alignment: {min: 0}   # unrelated sides; for a crawl, try {top: 0.8}
      dedup: true
      drop_eval_overlap: {match: loose}
    filter: {max_len: 256, max_ratio: 3}
