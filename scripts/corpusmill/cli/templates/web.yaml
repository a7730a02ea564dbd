# Web pages, for pretraining. Paths are relative to this file: name your own in place of sample/.
# `corpusmill preview` shows what the edits would change, and what the rules would drop.
corpora:
  pages:
    format: jsonl       # or parquet, huggingface, ... For a crawl: warc, with `lang: en` for `columns`
    columns: {en: text}
    fields: {url: url}
    splits: {train: sample/pages.jsonl}

datasets:
  web:
    corpora: [pages]
    lang: en
    tokenizer: {type: bytelevel, vocab_size: 400}   # 32000 or more for real text, or a pretrained one
    holdout: {valid: 1}                             # 1000 or more for real text
    edit:
      repair: true
      drop_lines: {end_punctuation: false}          # as FineWeb has it. `true` also drops headings
      # dedup_lines: true
      redact: [email, ip]
    clean:
      # Gopher's rules, and FineWeb's four thresholds.
      quality:
        min_ended_lines: 0.12
        max_short_lines: 0.67
        max_repeated_line_chars: 0.01
        max_line_breaks: 0.3
      # language: true      # it needs the `language` extra
      # keep: {url: {not_in: {hosts: blocked.txt}}}
      dedup: true
      near_dedup: true
      drop_eval_overlap: {match: ngram, n: 13}      # `corpora: [...]` adds your benchmarks
