# Multi30k, English to German, in the ids of t5-small, for finetune_t5.py. Fetch it beside this file:
#
#     git clone --depth 1 https://github.com/multi30k/dataset examples/multi30k
#     corpusmill build --config examples/multi30k_t5.yaml

corpora:
  multi30k:
    format: parallel
    langs: [en, de]
    splits:
      train: multi30k/data/task1/raw/train
      test: multi30k/data/task1/raw/test_2016_flickr

datasets:
  t5:
    corpora: [multi30k]
    pairs: [[en, de]]
    tokenizer: {type: pretrained, path: google-t5/t5-small}
    source_prefix: {text: "translate English to German: "}
