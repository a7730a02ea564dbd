import pytest
from pydantic import ValidationError

from tests.readers.reading import CORPUS, corpus

URL = {"url": "https://example.org/a.gz", "sha256": "AB" * 32}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("format", "train", "keys"),
    [
        ("parallel", ["a", {"de": URL, "en": ["b", "c"]}], {"pairs": [["en", "de"]]}),
        ("lines", ["a", URL], {"encoding": "latin1", "max_rows": 5}),
        ("documents", "a", {}),
        ("leipzig", URL, {}),
        ("tsv", "a", {"columns": {"de": 0, "en": "1"}}),
        ("csv", "a", {"columns": {"de": 0}, "header": True, "delimiter": ";"}),
        ("jsonl", "a", {"columns": {"de": "t.de"}}),
        ("parquet", "a", {"columns": {"de": "t.de"}}),
        ("tmx", "a", {}),
        ("huggingface", "train", {"name": "a/b", "revision": "v1", "columns": {"de": "t"}}),
    ],
)
def test_a_corpus_survives_being_saved(format, train, keys):
    model = corpus(format, train, **keys)
    assert CORPUS.validate_json(model.model_dump_json()) == model
    assert CORPUS.validate_python(model.model_dump()) == model
    assert model.languages[0] == "de"


def test_an_encoding_has_one_spelling():
    names = ["UTF8", "utf_8", "utf-8-sig"]
    assert {corpus("lines", "a", encoding=name).encoding for name in names} == {"utf-8"}


@pytest.mark.parametrize(
    ("format", "train", "keys", "where", "message"),
    [
        ("lines", "a", {"encoding": "utf-9"}, "encoding", "not a text encoding"),
        ("lines", "a", {"encoding": "base64"}, "encoding", "not a text encoding"),
        ("lines", [], {}, "splits.train", "cannot be empty"),
        ("lines", None, {}, "splits.train.0", "expected a path"),
        ("lines", URL["url"], {}, "splits.train.0", "needs its checksum"),
        ("lines", {"url": URL["url"]}, {}, "splits.train.0.sha256", "required"),
        ("lines", URL | {"sha256": "ab"}, {}, "splits.train.0.sha256", "64 hexadecimal"),
        ("lines", URL | {"url": "file:///a"}, {}, "splits.train.0.url", "starts with http"),
        ("parallel", URL, {}, "splits.train.0", "each language has its own URL"),
        ("parallel", {"de": 5}, {}, "splits.train.0.de.0", "expected a path"),
        ("parallel", {"fr": "a"}, {}, "", "splits.train names fr"),
        ("parallel", "a", {"langs": ["de", "de"]}, "langs", "de is listed twice"),
        ("parallel", "a", {"pairs": [["de", "fr"]]}, "", "`pairs` names fr"),
        ("tsv", "a", {"columns": {"de": -1}}, "columns.de", "a position from 0"),
        ("tsv", "a", {"columns": {"de": True}}, "columns.de", "a position from 0"),
        ("tsv", "a", {"columns": {"de": "x"}, "header": False}, "", "as positions"),
        ("csv", "a", {"columns": {"de": 0}, "delimiter": "\\t"}, "delimiter", "one character"),
    ],
)
def test_a_wrong_value_gets_one_error_at_its_key(format, train, keys, where, message):
    with pytest.raises(ValidationError) as caught:
        corpus(format, train, **keys)
    [error] = caught.value.errors()
    assert ".".join(map(str, error["loc"])) == where
    assert message in error["msg"]
