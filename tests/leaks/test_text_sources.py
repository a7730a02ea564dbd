"""The work folder and the inputs give each dropped row the text that `keep_text: raw` stores."""

import gzip
import json
import random
import shutil

import pytest

from tests.building import build_in, corpusmill_here, lines, rot, single
from tests.readers.test_tmx import tmx, unit


def project(seed):
    """Return corpora whose rows lie in parts, in slices, in many files and several to a line."""
    rng = random.Random(seed)

    def pairs(count):
        def text(letter):
            return " ".join(f"{letter}{rng.randrange(999)}" for _ in range(rng.randint(1, 6)))

        return [{"de": text("d"), "en": text("e"), "url": text("u")} for _ in range(count)]

    records = [json.dumps(row) for row in pairs(40)]
    records[7] = "{"
    files = {
        "parts.jsonl": lines(records),
        "slices.jsonl.gz": gzip.compress(lines(map(json.dumps, pairs(40))).encode()),
        "units.tmx": tmx("".join(unit(("de", x["de"]), ("en", x["en"])) for x in pairs(40))),
    }
    for name in "abc":
        rows = pairs(4)
        files |= {f"{name}.{lang}": lines(row[lang] for row in rows) for lang in ("de", "en")}
    web = {"format": "jsonl", "columns": {"de": "de", "en": "en"}, "fields": {"url": "url"}}
    both = {"langs": ["de", "en"]}
    corpora = {
        "web": web | {"max_malformed": 1, "splits": {"train": ["parts.jsonl", "slices.jsonl.gz"]}},
        "memory": both | {"format": "tmx", "splits": {"train": "units.tmx"}},
        "news": both | {"format": "parallel", "splits": {"train": list("abc")}},
    }
    dataset = {"corpora": list(corpora), "pairs": [["en", "de"]], "tokenizer": {"type": "word"}}
    dataset |= {"filter": {"max_len": 4}, "clean": {"min_chars": 5}}
    dataset |= {"segment_mb": 0.0005} if seed else {}
    datasets = {"mt": dataset, "raw": dataset | {"keep_text": "raw"}}
    return {"shard_mb": 0.0012, "corpora": corpora, "datasets": datasets}, files


@pytest.fixture(scope="module", params=[0, 1])
def built(request, tmp_path_factory):
    return build_in(tmp_path_factory.mktemp("sources"), *project(request.param)).parent


@pytest.fixture
def folder(built, tmp_path):
    """A copy, as of a project that has moved."""
    return shutil.copytree(built, tmp_path / "moved")


def dropped(folder, name):
    """Return the rows and the note, as a command that runs in another folder gives them."""
    done = corpusmill_here("dropped", folder / "store" / name, "--json", cwd=folder.parent)
    return json.loads(done.stdout), done.stderr


def test_the_work_folder_alone_gives_the_text(folder):
    for path in folder.glob("*.*"):
        path.unlink()
    rows, note = dropped(folder, "mt")
    assert (rows, note) == dropped(folder, "raw")
    assert {row["reason"] for row in rows} == {"malformed", "min_chars", "max_len"}
    assert [row["line"] for row in rows if row["corpus"] == "memory"].count(2) > 10


@pytest.mark.parametrize("block_bytes", [64, 2**20])
def test_the_inputs_alone_give_the_text(folder, monkeypatch, block_bytes):
    monkeypatch.setattr("corpusmill.readers.limits.BLOCK_BYTES", block_bytes)
    shutil.rmtree(folder / "work")
    assert dropped(folder, "mt") == dropped(folder, "raw")


def test_neither_a_damaged_intermediate_nor_a_changed_input_is_quoted(folder):
    for path in (folder / "work/concatenate").iterdir():
        rot(path)
        path.touch()
    path = folder / "parts.jsonl"
    path.write_text(path.read_text().replace("d1", "d2"))
    (rows, note), (stored, _) = dropped(folder, "mt"), dropped(folder, "raw")
    unknown = {"source": None, "target": None, "url": None}
    assert rows == [row | unknown if row["file"] == "parts.jsonl" else row for row in stored]
    assert "neither in the work folder nor in an unchanged input" in note


def test_diff_knows_a_dropped_row_of_an_edited_file_by_its_text(tmp_path):
    corpus = {"format": "lines", "lang": "en", "splits": {"train": "train.txt"}}
    dataset = {"corpora": ["text"], "lang": "en", "tokenizer": {"type": "word"}}
    config = {"corpora": {"text": corpus}, "datasets": {"lm": dataset | {"filter": {"max_len": 2}}}}
    old = build_in(tmp_path, config, {"train.txt": "a b\nc d e\n"}) / "lm"
    old /= (old / "last").read_text().strip()
    build_in(tmp_path, config | {"datasets": {"lm": dataset}}, {"train.txt": "c d e\na b\n"})
    listing = corpusmill_here("diff", old, "store/lm", "--rows", cwd=tmp_path).stdout
    assert "Were dropped as max_len, and are now in train: 1 row" in listing
    shutil.rmtree(tmp_path / "work")
    listing = corpusmill_here("diff", old, "store/lm", "--rows", cwd=tmp_path).stdout
    assert "Were absent, and are now in train: 1 row" in listing and "neither in the" in listing


def test_the_work_folder_gives_the_text_after_going_back_to_an_earlier_version(tmp_path):
    files = {"train.txt": "a b\nc d e\n", "h.py": "def f(text, lang):\n    return text.upper()\n"}
    first = single({"type": "word"}, preprocess="h.py:f", filter={"max_len": 2})
    build_in(tmp_path, first, files)
    build_in(tmp_path, single({"type": "word"}, preprocess="h.py:f"))
    build_in(tmp_path, first)
    rows, note = dropped(tmp_path, "lm")
    assert ([row["text"] for row in rows], note) == (["C D E"], "")
