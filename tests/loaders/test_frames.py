import pytest

import loaders
from tests.building import build_in

HOOK = """
def prepare(source, target, source_lang, target_lang):
    return (None, "Q: " + target, "Q:") if source == "ohne" else (source.lower(), target)
"""


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    splits = {"train": ["a", "b"], "test": "b"}
    corpus = {"format": "parallel", "langs": ["de", "en"], "splits": splits}
    words = {"type": "word", "splitter": "whitespace", "min_count": 1}
    pairs = {
        "corpora": ["c"],
        "pairs": [["de", "en"], ["en", "de"]],
        "tokenizer": words,
        "source_prefix": "<to:{target_lang}>",
        "preprocess": "hook.py:prepare",
        "clean": {"drop_eval_overlap": False},
    }
    single = {"corpora": ["c"], "lang": "de", "tokenizer": words, "keep_text": True}
    single["clean"] = pairs["clean"]
    files = {"a.de": "\nEin Hund\n", "a.en": "lost\nA dog\n", "hook.py": HOOK}
    files |= {"b.de": "Zwei  Bären\nohne\n", "b.en": "Two bears\nwithout\n"}
    config = {"corpora": {"c": corpus}, "datasets": {"pairs": pairs, "single": single}}
    return build_in(tmp_path_factory.mktemp("frames"), config, files)


def test_a_frame_holds_each_rows_ids_text_and_origin(store):
    train = loaders.load(store / "pairs")["train"]
    table = train.to_arrow().to_pydict()
    for column in ("source", "target", "prompt"):
        ids = [None if row[column] is None else row[column].tolist() for row in train]
        assert table[f"{column}_ids"] == ids
        assert table[f"{column}_len"] == [len(row or []) for row in ids]
    assert table["source_text"] == ["ein hund", "zwei bären", None, "a dog", "two bears", "without"]
    assert table["prompt_text"] == ["", "", "Q:", "", "", ""]
    assert table["source_lang"] == table["target_lang"][::-1] == ["de"] * 3 + ["en"] * 3
    assert table["corpus"] == ["c"] * 6
    assert (table["file"], table["line"]) == ([0, 1, 1] * 2, [2, 1, 2] * 2)


def test_kept_text_is_as_the_hook_left_it(store):
    test = loaders.load(store / "pairs")["test"].select(pair=("de", "en"))
    assert test.to_pandas()["source_text"].tolist() == ["zwei  bären", ""]


def test_one_column_needs_no_prefix(store):
    frame = loaders.load(store / "single")["train"].to_polars()
    assert frame.columns == ["ids", "len", "text", "lang", "corpus", "file", "line"]
    assert frame["text"].to_list() == ["Ein Hund", "Zwei  Bären", "ohne"]


@pytest.mark.parametrize("rows", [[], [2], [5, 2, 2, 0]])
def test_the_three_frames_of_a_view_hold_its_rows(store, rows):
    train = loaders.load(store / "pairs")["train"]
    whole, view = train.to_arrow(), train[rows]
    expected = [whole.to_pylist()[row] for row in rows]
    assert view.to_arrow().schema == whole.schema
    assert view.to_arrow().to_pylist() == view.to_polars().to_dicts() == expected
    assert view.to_pandas()["target_text"].tolist() == [row["target_text"] for row in expected]


def test_a_frames_mask_chooses_a_view(store):
    train = loaders.load(store / "pairs")["train"]
    for frame in (train.to_pandas(), train.to_polars()):
        assert train[frame["line"] == 1].fingerprint == train[[1, 4]].fingerprint
