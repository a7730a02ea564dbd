# A demo on the model-written text in sample/. Paths are relative to this file.
store: store    # artifacts
work: work      # intermediates, safe to delete

corpora:
  phrases:
    format: parallel
    langs: [de, en]
    splits: {train: sample/train, valid: sample/valid, test: sample/test}
  german:
    format: lines
    lang: de
    splits: {train: sample/train.de}
  stories:
    format: documents
    lang: en
    splits: {train: sample/stories}

datasets:
  mt:           # translation: PairLoader
    corpora: [phrases]
    pairs: [[de, en]]
    tokenizer: {type: sentencepiece, model: bpe, vocab_size: 600}   # 8000 or more for real text
    clean:      # recommended; none of these assumes a script
      dedup: true
      drop_control: true
      drop_untranslated: true
      max_word_chars: 50
      min_letter_share: 0.5
    filter: {max_len: 256, max_ratio: 3}

  mlm:          # masked language model: MaskedLoader
    corpora: [german]
    lang: de
    tokenizer: {type: bytelevel, vocab_size: 500}
    holdout: {valid: 20}

  long:         # long documents: WindowLoader and PackedLoader
    corpora: [stories]
    lang: en
    tokenizer: {type: sentencepiece, model: bpe, vocab_size: 500}
