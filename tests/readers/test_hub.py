"""`huggingface`, with the real library on local folders."""

import json
import shutil
import sys
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest

import loaders
from corpusmill import readers
from corpusmill.readers import hub
from loaders.errors import InputError
from tests.building import single, warnings_in
from tests.readers.reading import corpus, locate, numbered, texts, write

datasets = pytest.importorskip("datasets")

ROWS = [(f"Tür {n}", f"door {n}") for n in range(300)]
RECORDS = [{"id": 1, "translation": {"de": de, "en": en}} for de, en in ROWS]
WORDS = {"type": "word", "splitter": "whitespace"}
COLUMNS = {"de": "translation.de", "en": "translation.en"}


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)


@pytest.fixture
def folder(tmp_path):
    lines = [json.dumps(record) + "\n" for record in RECORDS]
    write(tmp_path / "set", {"train.jsonl": "".join(lines), "validation.jsonl": lines[7]})
    return tmp_path


def model(split="train", name="set", columns=COLUMNS, **keys):
    return corpus("huggingface", split, name=name, columns=columns, **keys)


def test_splits_are_read_by_their_own_names(folder):
    assert texts(model(), folder) == ROWS
    assert numbered(model("validation"), folder) == [(1, *ROWS[7])]


@pytest.mark.parametrize("is_declared", [False, True])
def test_a_csv_keeps_cells_that_look_like_numbers_or_nulls(tmp_path, is_declared):
    files = {"set/train.csv": "de,en,rank\n007,None,1\n1.50,NA,\n"}
    if is_declared:
        kinds = {"de": "string", "en": "string", "rank": "float64"}
        features = [{"name": name, "dtype": kind} for name, kind in kinds.items()]
        files["set/README.md"] = f"---\ndataset_info:\n  features: {json.dumps(features)}\n---\n"
    write(tmp_path, files)
    fields = {"rank": {"from": "rank", "type": "number"}}
    rows = texts(model(columns={"de": "de", "en": "en"}, fields=fields), tmp_path)
    assert rows == [("007", "None", 1.0), ("1.50", "NA", None)]


def test_a_text_field_that_mixes_numbers_and_strings_has_no_quotes_of_json(tmp_path):
    records = [{"en": "a", "id": 7}, {"en": "b", "id": "é/8"}, {"en": "c", "id": None}]
    write(tmp_path, {"set/train.jsonl": "".join(f"{json.dumps(x)}\n" for x in records)})
    rows = texts(model(columns={"en": "en"}, fields={"id": "id"}), tmp_path)
    assert rows == [("a", "7"), ("b", "é/8"), ("c", None)]


def test_a_config_picks_its_files(folder):
    card = "---\nconfigs:\n- config_name: tiny\n  data_files: validation.jsonl\n---\n"
    write(folder, {"set/README.md": card})
    assert texts(model(config="tiny"), folder) == [ROWS[7]]


def test_a_folder_from_save_to_disk_is_read(tmp_path):
    splits = datasets.DatasetDict(train=datasets.Dataset.from_list(RECORDS))
    splits.save_to_disk(tmp_path / "set")
    assert texts(model(), tmp_path) == texts(model(name="set/train"), tmp_path) == ROWS


def test_a_second_plan_needs_no_library(folder, monkeypatch):
    first = locate(model(), folder)
    monkeypatch.setitem(sys.modules, "datasets", None)
    assert locate(model(), folder) == first
    with pytest.raises(InputError, match="pip install datasets"):
        locate(model("validation"), folder)


def test_the_digest_follows_the_rows_and_not_the_folder(folder):
    def saved(name):
        return locate(model(name=name), folder)[0].files["data"].read_bytes()

    shutil.copytree(folder / "set", folder / "moved")
    assert saved("set") == saved("moved")
    write(folder, {"moved/train.jsonl": json.dumps(RECORDS[0])})
    assert texts(model(name="moved"), folder) == ROWS[:1]


def test_a_hub_name_is_pinned_to_one_commit_for_all_splits(folder, monkeypatch):
    commits, asked, load = iter(["c0ffee", "later"]), [], hub._load

    def load_local(corpus, split, _, revision, scratch):
        asked.append(revision)
        return load(corpus, split, str(folder / "set"), None, scratch)

    monkeypatch.setattr(hub, "_load", load_local)
    monkeypatch.setattr(
        "huggingface_hub.HfApi.dataset_info", lambda *_, **__: SimpleNamespace(sha=next(commits))
    )
    for split in ("train", "validation", "train"):
        [source] = locate(model(split, "owner/name", revision="main"), folder)
        assert source.revision == "c0ffee"
    assert asked == ["c0ffee", "c0ffee"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"split": "dev"}, "Cannot load the split 'dev'.*validation"),
        ({"columns": {"de": "text"}}, "no single column 'text'; there are 'id', 'translation'"),
        ({"name": "./gone"}, "gone is not a folder"),
        ({"name": "owner/name"}, "Cannot load .*owner/name.*[Oo]ffline"),
    ],
)
def test_a_wrong_setting_gets_one_message(folder, keys, message):
    with pytest.raises(InputError, match=message):
        locate(model(**keys), folder)
    assert not list(folder.rglob("*.par*"))


def test_a_data_set_builds_to_the_version_of_the_same_rows_in_a_file(folder, build):
    def version(source):
        dataset = {"corpora": ["c"], "pairs": [["de", "en"]], "tokenizer": WORDS}
        store = build({"corpora": {"c": source.model_dump()}, "datasets": {"mt": dataset}})
        return loaders.load(store / "mt").version

    assert version(model()) == version(corpus("jsonl", "set/train.jsonl", columns=COLUMNS))


@pytest.mark.parametrize(
    ("bounds", "rows"),
    [(":5", ROWS[:5]), ("290:999", ROWS[290:]), ("-3:", ROWS[-3:]), ("10%:20%", ROWS[30:60])],
)
def test_a_split_may_be_a_slice(folder, bounds, rows):
    assert texts(model(f"train[{bounds}]"), folder) == rows
    datasets.Dataset.from_list(RECORDS).save_to_disk(folder / "saved")
    assert texts(model(f"train[{bounds}]", "saved"), folder) == rows


def test_a_class_label_gives_its_names_as_a_text_field_and_a_warning_as_a_column(tmp_path):
    label = datasets.ClassLabel(names=["sport", "art"])
    features = datasets.Features(text=datasets.Value("string"), about={"topic": label})
    rows = {"text": ["a", "b", "c"], "about": [{"topic": n} for n in (1, 0, -1)]}
    datasets.Dataset.from_dict(rows, features).save_to_disk(tmp_path / "set")
    config = single(WORDS)
    own = {"format": "huggingface", "name": "set", "splits": {"train": "train"}}
    config["corpora"]["text"] = own | {"columns": {"en": "about.topic"}}
    (warning,) = warnings_in(tmp_path, config)
    assert "'about.topic' of text train is a ClassLabel" in warning and "'sport'" in warning

    fields = {"class": "about.topic", "number": {"from": "about.topic", "type": "integer"}}
    config["corpora"]["text"] = own | {"columns": {"en": "text"}, "fields": fields}
    assert warnings_in(tmp_path, config) == []
    found = texts(model(columns={"en": "text"}, fields=fields), tmp_path)
    assert found == [("a", "art", 1), ("b", "sport", 0), ("c", None, -1)]


def test_under_max_rows_only_the_start_of_a_split_is_saved(folder):
    assert texts(model(max_rows=100), folder) == ROWS[:128]
    assert texts(model(max_rows=1000), folder) == ROWS


@pytest.mark.slow
def test_max_rows_stops_the_stream_of_train_alone(folder, monkeypatch):
    taken = []

    def records():
        for record in RECORDS * 10:
            taken.append(record)
            yield record

    monkeypatch.setattr(hub, "_load", lambda *_: datasets.IterableDataset.from_generator(records))
    source = model(max_rows=200, splits={"train": "train", "valid": "train"})
    assert texts(source, folder)[:200] == ROWS[:200] and len(taken) < 300
    (valid,) = readers.locate(source, "valid", ["de", "en"], folder, folder / ".cache")
    assert pq.read_metadata(valid.files["data"]).num_rows == 3000
