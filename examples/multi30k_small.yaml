# The first 5,000 pairs of Multi30k, for trying transforms in translate.py. Fetch it beside this file:
#
#     git clone --depth 1 https://github.com/multi30k/dataset examples/multi30k
#     corpusmill build --config examples/multi30k_small.yaml

corpora:
  multi30k:
    format: parallel
    langs: [de, en]
    max_rows: 5000
    splits:
      train: multi30k/data/task1/raw/train
      test: multi30k/data/task1/raw/test_2016_flickr

datasets:
  small:
    corpora: [multi30k]
    pairs: [[de, en]]
    tokenizer: {type: sentencepiece, model: bpe, vocab_size: 2000}
