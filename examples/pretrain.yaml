# Books and source code under one tokenizer, for examples/pretrain.py.
#
# Put some of Project Gutenberg's books in examples/raw/books, as UTF-8 and under their numbers.
# Those whose number starts with 9, such as 98-0.txt, are for validation. The code is our own.
#
#     corpusmill build --config examples/pretrain.yaml

store: ../store
work: ../work

corpora:
  books:
    format: documents
    lang: en
    splits: {train: "raw/books/[1-8]*.txt", valid: "raw/books/9*.txt"}
  code:
    format: documents
    lang: en
    splits: {train: "../scripts/**/*.py", valid: "../loaders/plans/*.py"}

datasets:
  pretrain:
    corpora: [books, code]
    lang: en
    tokenizer: {type: bytelevel, vocab_size: 4096}
