min_chars: [20, 50]   # an arm for each
steps: 100            # the same for every arm, however many rows it has

corpusmill:
  corpora:
    sentences:
      format: lines
      lang: en
      splits: {train: ../../sample/train.en}
  datasets:
    base:
      corpora: [sentences]
      lang: en
      tokenizer: {type: bytelevel, vocab_size: 400}
      clean: {dedup: true}
      holdout: {valid: 30}
