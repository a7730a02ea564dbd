# PG-19 (Rae et al., 2019): 28,752 Project Gutenberg books, a row for each, for WindowLoader.
#
#     pip install datasets
#     corpusmill build --config examples/pg19.yaml
#
# datasets 4 and later run no loading scripts, so `pg19` itself no longer loads; emozilla/pg19 is
# a copy in Parquet. To read the authors' own files instead (https://github.com/deepmind/pg19
# links to them), describe the corpus like this:
#
#     format: documents
#     lang: en
#     splits: {train: raw/pg19/train, valid: raw/pg19/validation, test: raw/pg19/test}

corpora:
  pg19:
    format: huggingface
    name: emozilla/pg19
    columns: {en: text}
    splits: {train: train, valid: validation, test: test}

datasets:
  pg19:
    corpora: [pg19]
    lang: en
    tokenizer: {type: pretrained, path: google-bert/bert-base-uncased}
