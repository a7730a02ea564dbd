# The arXiv papers of Cohan et al. (2018), a row for each, for WindowLoader.
#
# datasets 4 and later run no loading scripts, so `scientific_papers` no longer loads. Fetch the
# authors' archive (about 5 GB, and 15 GB unpacked) and unpack it beside this file:
#
#     curl -LO https://archive.org/download/armancohan-long-summarization-paper-code/arxiv-dataset.zip
#     unzip arxiv-dataset.zip -d examples
#     corpusmill build --config examples/arxiv.yaml
#
# Or take the copy on the Hugging Face hub, by describing the corpus like this:
#
#     format: huggingface
#     name: ccdv/arxiv-summarization
#     config: document
#     columns: {en: article}
#     splits: {train: train, valid: validation, test: test}

corpora:
  arxiv:
    format: jsonl
    columns: {en: article_text}  # a list of sentences, joined by newlines
    splits:
      train: arxiv-dataset/train.txt
      valid: arxiv-dataset/val.txt
      test: arxiv-dataset/test.txt

datasets:
  arxiv:
    corpora: [arxiv]
    lang: en
    tokenizer: {type: pretrained, path: google-bert/bert-base-uncased}
