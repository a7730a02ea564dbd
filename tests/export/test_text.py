import pytest

from corpusmill.export import tables
from corpusmill.export.destination import export
from loaders import InputError
from loaders.format.reference import resolve
from tests.building import parallel
from tests.curating import records


@pytest.mark.parametrize("keep_text", [False, True])
@pytest.mark.parametrize("more", [{}, {"segment_mb": 0.0001}])
def test_each_pair_has_a_file_for_each_side(build, tmp_path, monkeypatch, keep_text, more):
    monkeypatch.setattr(tables, "TABLE_TOKENS", 9)
    rows = [{"de": f"Tür  {n}", "en": f"door {n}" * bool(n)} for n in range(20)]
    corpora = {"a": {"train": rows[:9], "test": rows[:2]}, "b": {"train": rows[9:]}}
    own = {"keep_text": keep_text, "source_prefix": "<{target_lang}>", **more}
    store = build(*parallel(corpora, [["de", "en"], ["en", "de"]], **own))
    notes = " ".join(export(resolve(store / "mt"), "text", tmp_path / "out"))
    german = "".join(f"Tür {' ' * keep_text}{n}\n" for n in range(1, 20))
    wanted = {"train": (german, "".join(f"door {n}\n" for n in range(1, 20)))}
    wanted["test"] = "Tür  0\nTür  1\n", "\ndoor 1\n"
    assert {path.name: path.read_text() for path in (tmp_path / "out").iterdir()} == {
        f"{split}.{pair}.{lang}": text
        for split, sides in wanted.items()
        for pair in ("de-en", "en-de")
        for lang, text in zip(("de", "en"), sides, strict=True)
    }
    assert ("train is decoded" in notes, "tags are left out" in notes) == (not keep_text, True)


def test_a_row_with_a_line_break_is_refused_with_its_origin(build, tmp_path):
    store = build(*records({"a": {"train": ["one", "two\nlines"]}}))
    with pytest.raises(InputError, match=r"a.train.jsonl, line 2, has a line break"):
        export(resolve(store / "lm"), "text", tmp_path / "out")
    assert not (tmp_path / "out").exists()
    export(resolve(store / "lm"), "parquet", tmp_path / "out")
