# Web pages, for pretraining. Paths are relative to this file: name your own in place of sample/.
# `corpusmill preview` shows what the rules would drop.
corpora:
  pages:
    format: jsonl       # or parquet, huggingface, documents, ...
    columns: {en: text}
    fields: {url: url}
    splits: {train: sample/pages.jsonl}

datasets:
  web:
    corpora: [pages]
    lang: en
    tokenizer: {type: bytelevel, vocab_size: 400}   # 32000 or more for real text, or a pretrained one
    holdout: {valid: 1}                             # 1000 or more for real text
    clean:
      quality: true
      # language: true      # it needs the `language` extra
      dedup: true
      near_dedup: true
      drop_eval_overlap: {match: ngram, n: 13}      # `corpora: [...]` adds your benchmarks
