import pytest

from corpusmill.config.load import load_config, schema
from loaders import InputError
from tests.building import ROOT

GOOD = """\
corpora:
  c:
    format: parallel
    langs: [no, en]
    splits: {train: raw/train, 2016: raw/test}
datasets:
  mt:
    corpora: [c]
    pairs: [[no, en]]
    tokenizer: {type: sentencepiece, vocab_size: 800}
    clean: {dedup: true}
    filter: {max_len: 9}
"""


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "config.yaml").write_bytes(text.encode(encoding))
    return load_config(tmp_path / "config.yaml")


def test_values_are_read_as_typed(tmp_path):
    corpus = load(tmp_path, GOOD).corpora["c"]
    assert (corpus.langs, list(corpus.splits)) == (("no", "en"), ["train", "2016"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows_reads_the_same(tmp_path, encoding):
    assert load(tmp_path, GOOD.replace("\n", "\r\n"), encoding) == load(tmp_path, GOOD)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("max_len", "max_lenght", "line 12: datasets.mt.filter.max_lenght: .* mean 'max_len'"),
        ("vocab_size", "vocabsize", "line 10: datasets.mt.tokenizer.vocabsize: .*'vocab_size'"),
        ("datasets:", "dataset:", "line 6: dataset: unknown key. Did you mean 'datasets'"),
        ("format:", "fromat:", "line 2: corpora.c: unknown key 'fromat'. Did you mean 'format'"),
        ("parallel", "paralel", "unknown format 'paralel'. Did you mean 'parallel'"),
        ("dedup: true", "dedup: {sied: source}", "line 11: .*dedup.sied: .* mean 'side'"),
        (", vocab_size: 800", "", "line 10: .*`vocab_size` is missing"),
        ("max_len: 9", "max_len: '9'", "line 12: .*without quotes"),
        ("max_len: 9", "max_len: true", "line 12: .*valid integer"),
        ("max_len: 9", "max_len: 9, max_len: 8", "line 12: .*duplicate key"),
        ("[[no, en]]", "[no, en]", r"line 9: .*pairs: \[\[de, en\]\]"),
        ("[[no, en]]", "[[no, en], [fr, en]]", r"no corpus supplies \[fr, en\]"),
        ("[[no, en]]", "[[fr, en]]", "the corpus 'c' .* supplies nothing"),
        ("corpora: [c]", "corpora: [cc]", "no corpus is 'cc'. Did you mean 'c'"),
        ("  mt:", "  ../mt:", "is not a name"),
        ("  mt:", "\tmt:", "line 7: .*indented with spaces"),
        ("clean: {dedup: true}", "lang: en", "either `pairs`"),
        ("clean: {dedup: true}", "source_prefix: <{lang}>", "may only name"),
        ("clean: {dedup: true}", "preprocess: hooks.py", "FILE:FUNCTION"),
        ("clean: {dedup: true}", "preprocess: {function: f, files: a}", "function` as FILE:"),
        ("clean: {dedup: true}", "preprocess: {files: [a]}", "line 11: .*`function` is missing"),
        ("clean: {dedup: true}", "preprocess: {function: h.py:f, file: a}", "mean 'files'"),
        ("clean: {dedup: true}", "preprocess: 3", "line 11: .*must be text"),
        ("clean: {dedup: true}", "clean: " + "[" * 5000, "nested over 32"),
        ("clean: {dedup: true}", "clean: {normalize: NFKC}\n    symbols: [x²]", "rewrites the"),
        (GOOD, "", "is not a config"),
    ],
    ids=lambda value: value[:20],
)
def test_a_fault_gets_one_message_with_its_line_and_cure(tmp_path, old, new, message):
    with pytest.raises(InputError, match=f"config.yaml.*{message}"):
        load(tmp_path, GOOD.replace(old, new))


def test_aliases_cannot_expand_without_limit(tmp_path):
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12)]
    with pytest.raises(InputError, match="expands to over"):
        load(tmp_path, "\n".join(["a0: &a0 x", *levels]))


def test_the_schema_file_is_current():
    assert (ROOT / "workflow/config.schema.json").read_text() == schema(), "run `make format`"
