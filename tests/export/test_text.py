import pytest

from corpusmill.export import tables
from corpusmill.export.destination import export
from loaders import InputError
from loaders.format.reference import resolve
from tests.building import lines, parallel
from tests.curating import records

BYTES = {"type": "bytelevel", "vocab_size": 261}
ROWS = [{"de": f"Tür  {n}", "en": f"Door {n}" * bool(n)} for n in range(20)]
DE_EN = [["de", "en"]]


def exported(store, out, **options):
    """The text of each file, and the notes."""
    notes = " ".join(export(resolve(store / "mt"), "text", out, **options))
    return {path.name: path.read_text() for path in out.iterdir()}, notes


@pytest.mark.parametrize("keep_text", [False, True])
@pytest.mark.parametrize("more", [{}, {"segment_mb": 0.0001}])
def test_each_pair_has_a_file_for_each_side(build, tmp_path, monkeypatch, keep_text, more):
    monkeypatch.setattr(tables, "TABLE_TOKENS", 30)
    corpora = {"a": {"train": ROWS[:9], "test": ROWS[:2]}, "b": {"train": ROWS[9:]}}
    keys = {"tokenizer": BYTES, "keep_text": keep_text, "clean": {"drop_eval_overlap": False}}
    config = parallel(corpora, "all", source_prefix="<{target_lang}>", **keys, **more)
    texts, notes = exported(build(*config), tmp_path / "out")
    assert texts == {
        f"{split}.{pair}.{lang}": lines(row[lang] for row in rows)
        for split, rows in (("train", ROWS[1:]), ("test", ROWS[:2]))
        for pair in ("de-en", "en-de")
        for lang in ("de", "en")
    }
    assert "--tags writes them" in notes


@pytest.mark.parametrize("keep_text", [False, True, "raw"])
def test_the_text_is_what_was_tokenized(build, tmp_path, keep_text):
    splits = {"train": [{"de": "an a@b.c", "en": "ﬁne"}], "test": [{"de": "x@y.z", "en": "ﬂat"}]}
    keys = {
        "tokenizer": BYTES,
        "keep_text": keep_text,
        "preprocess": "h.py:f",
        "clean": {"normalize": "NFKC"},
        "source_prefix": ["<2{target_lang}>", {"text": "Say: "}],
    }
    config, files = parallel({"c": splits}, DE_EN, **keys)
    files["h.py"] = "import re\nf = lambda a, b, *langs: (re.sub(r'\\S+@\\S+', 'MAIL', a), b)"
    texts, _ = exported(build(config, files), tmp_path / "out", tags=True)
    assert texts == {
        "train.de-en.de": "<2en> Say: an MAIL\n",
        "train.de-en.en": "fine\n",
        "test.de-en.de": "<2en> Say: MAIL\n",
        "test.de-en.en": "flat\n",
    }


def test_tags_that_alone_tell_two_corpora_apart_are_not_dropped(build, tmp_path):
    corpora = {"real": {"train": ROWS[1:2]}, "back": {"train": ROWS[2:3]}}
    config, files = parallel(corpora, DE_EN, tokenizer=BYTES)
    config["corpora"]["back"]["source_prefix"] = "<BT>"
    store = build(config, files)
    with pytest.raises(InputError, match=r"rows of real from those of back.*Pass --tags"):
        exported(store, tmp_path / "out")
    texts, _ = exported(store, tmp_path / "out", tags=True)
    assert texts["train.de-en.de"] == "Tür  1\n<BT> Tür  2\n"


@pytest.mark.parametrize(
    ("keys", "fault"),
    [
        ({"tokenizer": BYTES, "dictionary": {"min_count": 2}}, "they have 2 unknown tokens"),
        ({"tokenizer": {"type": "word"}}, "changes case, spacing or characters"),
        (
            {"tokenizer": {"type": "sentencepiece", "vocab_size": 16, "normalize": "nfkc_cf"}},
            "changes case, spacing or characters",
        ),
    ],
)
def test_text_that_decoding_would_change_is_refused_until_it_is_kept(build, tmp_path, keys, fault):
    rows = [{"de": "Tür  1", "en": "Door"}, {"de": "Tür  2", "en": "Door"}]
    store = build(*parallel({"c": {"train": rows}}, DE_EN, **keys))
    with pytest.raises(InputError, match=f"{fault}. Build with `keep_text: true`"):
        exported(store, tmp_path / "out")
    store = build(*parallel({"c": {"train": rows}}, DE_EN, keep_text=True, **keys))
    assert exported(store, tmp_path / "out")[0]["train.de-en.de"] == "Tür  1\nTür  2\n"


@pytest.mark.parametrize("keep_text", [False, True])
def test_a_row_without_a_source_has_neither_tags_nor_a_prefix_there(build, tmp_path, keep_text):
    keys = {"source_prefix": ["<x>", {"text": "Say: "}], "preprocess": "h.py:f"}
    config, files = parallel(
        {"c": {"train": ROWS[1:2]}}, DE_EN, tokenizer=BYTES, keep_text=keep_text, **keys
    )
    files["h.py"] = "f = lambda a, b, *langs: (None, f'{a} = {b}')"
    texts, notes = exported(build(config, files), tmp_path / "out", tags=True)
    assert texts == {"train.de-en.de": "\n", "train.de-en.en": "Tür  1 = Door 1\n"}
    assert "the source is an empty line" in notes


def test_a_row_with_a_line_break_is_refused_with_its_origin(build, tmp_path):
    store = build(*records({"a": {"train": ["one", "two\nlines"]}}))
    with pytest.raises(InputError, match=r"a.train.jsonl, line 2, has a line break"):
        export(resolve(store / "lm"), "text", tmp_path / "out")
    assert not (tmp_path / "out").exists()
    export(resolve(store / "lm"), "parquet", tmp_path / "out")
