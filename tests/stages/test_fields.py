"""A field's way from the input to the artifact, and on to all that reads one."""

import json
import pickle

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import torch

import loaders
from corpusmill.cli import main
from corpusmill.planning.freeze import plan_config
from loaders import InputError
from tests.building import build_in, corpusmill_here, decoded, lines, run_plan, single, write

WORD = {"type": "word"}
FIELDS = {"id": {"from": "id", "type": "integer"}, "p": {"from": "p", "type": "number"}, "url": "u"}


def record(n):
    """Every fifth row repeats the one before it, and some lack each field."""
    known = {"id": n % 7 and 2**60 + n, "p": n % 4 and n / 8, "u": n % 3 and f"ü{n}"}
    text = " ".join([f"w{n - (n % 5 == 0)}"] * (3 + (n - (n % 5 == 0)) % 4))
    return {"text": text} | {key: value for key, value in known.items() if value}


def expected(line):
    return tuple(record(line).get(key) for key in ("id", "p", "u"))


def crawl(**dataset):
    config = single({"type": "bytelevel", "vocab_size": 280}, clean={"dedup": True}, **dataset)
    splits = {"train": "train.jsonl"}
    corpus = {"format": "jsonl", "columns": {"en": "text"}, "fields": FIELDS, "splits": splits}
    config["corpora"]["text"] = corpus
    return config, {"train.jsonl": lines(json.dumps(record(n)) for n in range(1, 101))}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return loaders.load(build_in(tmp_path_factory.mktemp("f"), *crawl(holdout={"valid": 9})) / "lm")


def test_paracrawls_scores_and_labels_stay_with_their_rows_at_any_shard_size(shared, tmp_path):
    files = {x: shared / f"data/paracrawl-v3/sorted.en-{x}" for x in ("bg", "de", "es")}
    fields = {"bicleaner": {"from": 6, "type": "number"}, "label": 7, "url": 0}
    corpora = {
        x: {
            "format": "tsv",
            "columns": {"en": 2, x: 3},
            "fields": fields,
            "splits": {"train": path},
        }
        for x, path in files.items()
    }
    dataset = {
        "corpora": list(files),
        "pairs": [["en", x] for x in files],
        "tokenizer": WORD,
        "clean": {"dedup": True, "drop_untranslated": True, "min_letter_share": 0.6},
        "filter": {"max_ratio": 1.5},
        "holdout": {"valid": 50},
        "keep_text": True,
    }
    config, versions = {"corpora": corpora, "datasets": {"mt": dataset}}, set()
    for shard_mb in (64, 0.3, 0.05):
        data = loaders.load(
            build_in(tmp_path / str(shard_mb), config | {"shard_mb": shard_mb}) / "mt"
        )
        versions.add(data.version)
    cells = {
        x: [row.split("\t") for row in p.read_bytes().decode().split("\n")]
        for x, p in files.items()
    }
    frame = pd.concat([split.to_pandas() for split in data.values()])
    assert len(versions) == 1 and 4000 < len(frame) < 5800
    for row in frame.itertuples():
        own = [cell.strip() for cell in cells[row.corpus][row.line - 1]]
        found = row.url, row.source_text, row.bicleaner, row.label
        assert found == (own[0], own[2], float(own[6]), own[7])


def test_the_schema_lists_the_fields(data):
    kinds = [(column["name"], column["kind"]) for column in data.manifest["schema"]]
    assert kinds == [("text", "ids"), ("text", "text"), *((name, "field") for name in FIELDS)]


def test_frames_have_them_and_keep_long_integers_exact(data):
    for split in (data["train"], data["valid"], data["train"][::-3], data["train"][:0]):
        table = split.to_arrow().to_pylist()
        assert [(r["id"], r["p"], r["url"]) for r in table] == [expected(r["line"]) for r in table]
    frame = data["train"].to_pandas()
    assert frame["id"].dropna().tolist() == [2**60 + n for n in frame["line"] if n % 7]
    assert len(data["train"][frame["p"] > 5]) == sum(n % 4 and n > 40 for n in frame["line"])


def test_the_version_does_not_depend_on_the_shards(data, tmp_path):
    config, files = crawl(holdout={"valid": 9})
    store = build_in(tmp_path, config | {"shard_mb": 0.0005}, files)
    assert loaders.load(store / "lm").version == data.version


def test_the_commands_show_and_export_them(data, tmp_path, capsys):
    def said(*words):
        assert main([words[0], str(data.path), *map(str, words[1:])]) == 0
        return capsys.readouterr().out

    dropped = json.loads(said("dropped", "--json"))
    assert [row["line"] for row in dropped] == list(range(5, 101, 5))
    assert all((r["id"], r["p"], r["url"]) == expected(r["line"]) for r in dropped)
    assert "url = ü5" in said("dropped") and "p: number" in said("show")
    said("report", "--out", tmp_path / "page.html")
    assert "url: <bdi>ü5</bdi>" in (tmp_path / "page.html").read_text()
    said("export", "--format", "parquet", "--out", tmp_path / "parquet")
    assert pq.read_table(tmp_path / "parquet/data/train").equals(data["train"].to_arrow())
    assert pd.read_parquet(tmp_path / "parquet/data/train")["id"].equals(
        data["train"].to_pandas()["id"]
    )
    assert "no place for the field id" in said(
        "export", "--format", "megatron", "--out", tmp_path / "m"
    )


@pytest.mark.parametrize("workers", [0, 1])
def test_a_batch_has_the_fields_of_its_own_rows(data, workers):
    train = data["train"][::-1]
    rows = train.to_arrow()["line"].to_pylist()
    options = {"with_fields": list(FIELDS), "with_index": True, "num_workers": workers}
    loader = pickle.loads(pickle.dumps(loaders.MaskedLoader(train, max_tokens=99, **options)))
    for batch in loader:
        ids, scores, urls = zip(*(expected(rows[n]) for n in batch["index"]), strict=True)
        assert (batch["id"].dtype, batch["p"].dtype) == (torch.int64, torch.float64)
        assert batch["id"].tolist() == [id or -100 for id in ids]
        np.testing.assert_equal(batch["p"].numpy(), np.array(scores, float))
        assert batch["url"] == list(urls)
    without_fields = loaders.MaskedLoader(train, max_tokens=99)
    without_fields.load_state_dict(loader.state_dict())  # they are no part of a state
    assert without_fields.state_dict() == loader.state_dict()


def test_packed_rows_and_windows_have_those_of_their_documents(build):
    config, files = crawl()
    config["datasets"]["lm"]["tokenizer"] = WORD
    data = loaders.load(build(config, files) / "lm")
    tokenizer, options = data.tokenizers["text"], {"with_fields": ["id", "url"], "batch_size": 3}

    def fields(id):
        return expected(int(tokenizer.dictionary[id][1:]))

    for batch in loaders.WindowLoader(data["train"], seq_len=2, tail="drop", **options):
        assert batch["url"] == [fields(window[0, 0])[2] for window in batch["tokens"]]
    options |= {"with_positions": True, "bos": False}
    for batch in loaders.PackedLoader(data["train"], seq_len=9, **options):
        columns = (batch[key].tolist() for key in ("input_ids", "position_ids", "id"))
        for ids, positions, values, urls in zip(*columns, batch["url"], strict=True):
            assert len(urls) == positions.count(0)
            pieces = np.cumsum(np.array(positions) == 0) - 1
            for id, value, piece in zip(ids, values, pieces, strict=True):
                if id != tokenizer.eos_id:
                    assert (value, urls[piece]) == (fields(id)[0] or -100, fields(id)[2])


def test_a_name_that_is_no_field_is_refused(data):
    for names, message in ((["uri"], "It has: id, p, url"), ("url", "a list of names")):
        with pytest.raises(InputError, match=message):
            loaders.MaskedLoader(data["train"], batch_size=2, with_fields=names)


def test_the_hook_gets_them_in_the_build_and_for_new_text(build):
    hook = "def f(s, t, sl, tl, fields):\n    return f\"{fields['tag']} {s}\", t\n"
    corpus = {"format": "parallel", "langs": ["de", "en", "fr"]}
    corpora = {
        "tagged": corpus | {"fields": {"tag": "tag"}, "splits": {"train": "a"}},
        "plain": corpus | {"splits": {"train": "a"}},
    }
    pairs = [["de", "en"], ["fr", "en"]]
    dataset = {"corpora": list(corpora), "pairs": pairs, "tokenizer": WORD, "preprocess": "h.py:f"}
    files = {
        "a.de": "a\nb b\n",
        "a.en": "c\nd\n",
        "a.fr": "e\nf\n",
        "a.tag": "x\ny\n",
        "h.py": hook,
    }
    data = loaders.load(build({"corpora": corpora, "datasets": {"mt": dataset}}, files) / "mt")
    sources = ["x a", "y b b", "x e", "y f", "None a", "None b b", "None e", "None f"]
    assert [source for source, _ in decoded(data, "train")] == sources
    options = {"bucket": True, "with_fields": ["tag"], "batch_size": 4}
    for batch in loaders.PairLoader(data["train"], **options):
        firsts = [data.tokenizers["source"].dictionary[row[0]] for row in batch["source"]]
        assert firsts == list(map(str, batch["tag"]))

    options = {"pair": ("de", "en"), "hook": True}
    assert (
        data.prepare("a", fields={"tag": "x"}, **options).source
        == data["train"][0]["source"].tolist()
    )
    new = data.make_split(["a", "a"], fields={"tag": ["y", None]}, **options)
    assert new.to_arrow()["tag"].to_pylist() == ["y", None]
    assert new[1]["source"].equal(data["train"][4]["source"])
    for fields, message in {"tag": "has the type text", "tga": "no field 'tga'"}.items():
        with pytest.raises(InputError, match=message):
            data.prepare("a", fields={fields: 1}, **options)


def test_a_released_hook_with_a_parameter_of_that_name_keeps_its_default(build):
    files = {"train.txt": "a", "h.py": "def f(text, lang, fields='b'):\n    return fields\n"}
    data = loaders.load(build(single(WORD, preprocess="h.py:f"), files) / "lm")
    assert decoded(data, "train") == [("b",)]


def test_a_field_that_no_row_has_is_warned_of(tmp_path):
    config, files = crawl()
    config["corpora"]["text"]["fields"] = FIELDS | {"url": "uri"}
    run_plan(plan := plan_config(write(tmp_path, config, files)))
    assert [text.split(". ")[0] for text in plan.warnings()] == [
        "datasets.lm: corpora.text.fields.url is null in all 100 rows"
    ]


def test_two_types_for_one_field_are_refused(tmp_path):
    config, _ = crawl()
    config["corpora"]["other"] = config["corpora"]["text"] | {"fields": {"p": "p"}}
    config["datasets"]["lm"]["corpora"].append("other")
    with pytest.raises(InputError, match="'p' is text in the corpus 'other', but number"):
        plan_config(write(tmp_path, config))


def test_an_edited_side_file_is_read_again_and_rebuild_finds_it(build, tmp_path):
    config = single(WORD)
    config["corpora"]["text"]["fields"] = {"label": "label"}
    for labels in ("x\ny\n", "y\nx\n"):
        data = loaders.load(build(config, {"train.txt": "a\nb\n", "train.label": labels}) / "lm")
        assert data["train"].to_pandas()["label"].tolist() == labels.split()
    (tmp_path / "train.label").rename(tmp_path / "moved")
    assert corpusmill_here("rebuild", "store/lm", cwd=tmp_path).returncode == 0
