import errno
import json
import os
import subprocess

import numpy as np
import pyarrow.parquet as pq
import pytest

import loaders
from corpusmill.export import fairseq, parquet, tables
from loaders.errors import InputError
from tests.chats import chat_config, conversations, jsonl, model_files
from tests.pretrained import built
from tests.store.running import PAIRS, WORDS, config, files, parallel, run

FAIRSEQ = {"min_count": 1}
PIECES = {"type": "sentencepiece", "model": "bpe", "vocab_size": 320}

HOOK = """
def prepare(source, target, source_lang, target_lang, split):
    return (None, target, "the") if split == "valid" else (source, target)
"""

READ_FAIRSEQ = """
import argparse, json, sys
from fairseq.data import Dictionary
from fairseq.tasks.translation import load_langpair_dataset
result = {}
for out, src, tgt in zip(*[iter(sys.argv[1:])] * 3):
    words = [Dictionary.load(f"{out}/dict.{lang}.txt") for lang in (src, tgt)]
    data = load_langpair_dataset(out, "train", src, words[0], tgt, words[1], False, "mmap", 1,
                                 False, False, 10**6, 10**6)
    rows = [[data[i][side].tolist() for i in range(len(data))] for side in ("source", "target")]
    result[out] = {"rows": rows, "tokens": words[1].symbols}
print(json.dumps(result))
"""

READ_MEGATRON = """
import json, sys
from megatron.core.datasets.indexed_dataset import IndexedDataset
sets = [IndexedDataset(prefix) for prefix in sys.argv[1:]]
rows = [[d[i].tolist() for i in range(len(d))] for d in sets]
print(json.dumps(list(zip(rows, [d.document_indices.tolist() for d in sets]))))
"""


@pytest.fixture
def peer():
    python = os.environ.get("CORPUSMILL_PEERS")
    if not python:
        pytest.skip("CORPUSMILL_PEERS does not name a Python with fairseq and Megatron-Core")

    def ask(code, *arguments):
        done = subprocess.run([python, "-c", code, *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    return ask


def export(artifact, format, out):
    return run("export", artifact, "--format", format, "--out", out)


def ended(split, column):
    eos = split.tokenizers[column].eos_id
    return [[*split[i][column].tolist(), eos] for i in range(len(split))]


def joined(rows):
    return [id for row in rows for id in row]


def wide(build):
    """An artifact whose ids pass 65,535."""
    many = [(" ".join(f"w{i}x{j}" for j in range(100)), "many words") for i in range(660)]
    settings = config(dictionary=FAIRSEQ)
    settings["datasets"] = {"wide": settings["datasets"]["mt"]}
    return build(settings, files(many)) / "wide"


def test_fairseq_itself_reads_our_rows_and_tokens(build, tmp_path, peer):
    odd = [*PAIRS, ("a\tb\u2028c\rd", "x\u0085y <s> z")]
    narrow = build(config(tokenizer=PIECES, dictionary=FAIRSEQ), files(odd)) / "mt"
    artifacts = {str(tmp_path / "narrow"): narrow, str(tmp_path / "wide"): wide(build)}
    for out, artifact in artifacts.items():
        export(artifact, "fairseq", out)
    found = peer(READ_FAIRSEQ, *(word for out in artifacts for word in (out, "de", "en")))
    for out, artifact in artifacts.items():
        data = loaders.load(artifact)
        assert found[out]["rows"] == [ended(data["train"], side) for side in ("source", "target")]
        tokens = data.tokenizers["target"].dictionary.tokens
        assert found[out]["tokens"][4:] == [token.replace("\r", "\\r") for token in tokens[4:]]
    assert {65_535, 65_536} <= set(joined(found[out]["rows"][0]))


def test_megatron_itself_reads_our_rows_as_documents(build, tmp_path, peer):
    narrow = build(config(lang="de", tokenizer=PIECES), files()) / "mt"
    cases = [(narrow, "text"), (wide(build), "source")]
    for artifact, column in cases:
        export(artifact, "megatron", tmp_path / column)
    found = peer(READ_MEGATRON, *(tmp_path / c / f"train_{c}_document" for _, c in cases))
    for (artifact, column), (rows, documents) in zip(cases, found, strict=True):
        assert rows == ended(loaders.load(artifact)["train"], column)
        assert documents == list(range(len(rows) + 1))
    assert {65_535, 65_536} <= set(joined(rows))


def test_fairseq_gets_one_file_per_pair_across_corpora(build, tmp_path):
    settings = config(
        pairs=[["de", "en"], ["en", "de"]], corpora=["toy", "more"], dictionary=FAIRSEQ
    )
    settings["corpora"]["more"] = {**settings["corpora"]["toy"], "splits": {"train": "more"}}
    store = build(settings, files(PAIRS[:20]) | parallel("more", PAIRS[20:30]))
    export(store / "mt", "fairseq", tmp_path / "out")
    train = loaders.load(store / "mt")["train"]
    for pair in (("de", "en"), ("en", "de")):
        for column, lang in zip(("source", "target"), pair, strict=True):
            ids = np.fromfile(tmp_path / f"out/train.{'-'.join(pair)}.{lang}.bin", "<u2")
            assert ids.tolist() == joined(ended(train.select(pair=pair), column))
    assert len(list((tmp_path / "out").iterdir())) == 2 + 2 * 2 * 2 * 2


def test_one_column_is_exported_as_fairseq_names_it(build, tmp_path):
    store = build(config(lang="de", dictionary=FAIRSEQ), files())
    export(store / "mt", "fairseq", tmp_path / "out")
    names = sorted(path.name for path in (tmp_path / "out").iterdir())
    assert names == ["dict.txt", "train.bin", "train.idx", "valid.bin", "valid.idx"]


def test_megatron_gets_a_tokenizer_file_that_reads_its_ids(build, tmp_path):
    from sentencepiece import SentencePieceProcessor

    export(build(config(lang="de", tokenizer=PIECES), files()) / "mt", "megatron", tmp_path / "out")
    (file,) = (tmp_path / "out").glob("tokenizers/*/sentencepiece.model")
    model = SentencePieceProcessor(str(file))
    ids = np.fromfile(tmp_path / "out/valid_text_document.bin", "<u2").tolist()
    assert ids == joined([*model.encode(de), model.eos_id()] for de, _ in PAIRS[-4:])


def test_megatron_gets_bos_before_each_document(build, tmp_path):
    artifact = build(config(lang="de", tokenizer=PIECES), files()) / "mt"
    said = run("export", artifact, "--format", "megatron", "--bos", "--out", tmp_path / "out")
    assert "id 1 starts and id 2 ends a document" in said
    rows = [[1, *row] for row in ended(loaders.load(artifact)["train"], "text")]
    prefix = tmp_path / "out/train_text_document"
    assert np.fromfile(f"{prefix}.bin", "<u2").tolist() == joined(rows)
    assert np.fromfile(f"{prefix}.idx", "<i4", len(rows), offset=34).tolist() == [*map(len, rows)]
    with pytest.raises(InputError, match="--bos is for --format megatron"):
        run("export", artifact, "--format", "parquet", "--bos", "--out", tmp_path / "other")


def test_bos_is_refused_where_there_is_none_or_a_template_places_it(build, tmp_path):
    given = model_files("llama3") | {"train.jsonl": jsonl(conversations(3))}
    chats = build(chat_config(), given) / "sft"
    assert "no place for the loss spans" in export(chats, "megatron", tmp_path / "chats")
    for artifact, reason in (
        (chats, "as its template starts it"),
        (built("marian").path, "no BOS"),
    ):
        with pytest.raises(InputError, match=reason):
            run("export", artifact, "--format", "megatron", "--bos", "--out", tmp_path / "out")


SIDES = {"tokenizer": {"source": WORDS, "target": {**WORDS, "lowercase": True}}}


@pytest.mark.parametrize(
    ("format", "settings", "cure"),
    [
        ("fairseq", {"tokenizer": PIECES}, r"bos 1, pad 0.*`dictionary: \{min_count: 1\}`"),
        (
            "fairseq",
            {**SIDES, "dictionary": FAIRSEQ, "pairs": [["de", "en"], ["en", "de"]]},
            "one dictionary for en.*one `tokenizer`",
        ),
        (
            "fairseq",
            {"dictionary": FAIRSEQ, "special_ids": {"bos": 2}},
            "bos 2.*Remove `special_ids`, and build",
        ),
        ("fairseq", {"dictionary": FAIRSEQ, "pairs": [["de", "de"]]}, "both sides of toy are de"),
        ("megatron", {"tokenizer": PIECES, "dictionary": FAIRSEQ}, "Remove `dictionary`"),
    ],
)
def test_an_export_that_would_change_the_ids_meaning_is_refused(
    build, tmp_path, format, settings, cure
):
    store = build(config(**settings), files())
    (tmp_path / "exports").mkdir()
    with pytest.raises(InputError, match=cure):
        export(store / "mt", format, tmp_path / "exports/out")
    assert not list((tmp_path / "exports").iterdir())


def test_what_a_format_cannot_hold_is_said(build, tmp_path):
    store = build(config(preprocess="h.py:prepare", dictionary=FAIRSEQ), files() | {"h.py": HOOK})
    said = export(store / "mt", "fairseq", tmp_path / "out")
    assert "no place for prompts" in said
    assert "the source is EOS alone" in said


def test_datasets_opens_the_parquet_with_every_split_and_row(build, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(tables, "TABLE_TOKENS", 40)
    monkeypatch.setattr(parquet, "FILE_GROUPS", 3)
    settings = config(preprocess="h.py:prepare")
    settings["corpora"]["toy"]["splits"]["test-2016"] = "valid"
    store = build(settings, files() | {"h.py": HOOK})
    assert "test-2016 is named test_2016" in export(store / "mt", "parquet", tmp_path / "out")
    first, *others = sorted((tmp_path / "out/data/train").iterdir())
    assert others
    assert pq.ParquetFile(first).num_row_groups == 3
    theirs = datasets.load_dataset(str(tmp_path / "out"), cache_dir=str(tmp_path / "cache"))
    assert set(theirs) == {"train", "valid", "test_2016"}
    for name, split in loaders.load(store / "mt").items():
        for column, values in split.to_arrow().to_pydict().items():
            assert list(theirs[name.replace("-", "_")][column]) == values
    assert theirs["train"][0]["source_text"] == PAIRS[0][0]
    assert theirs["valid"][0]["source_ids"] is None


def test_an_export_fills_an_empty_folder_and_clobbers_nothing(build, tmp_path):
    artifact, out = build(config(dictionary=FAIRSEQ), files()) / "mt", tmp_path / "out"
    out.mkdir()
    export(artifact, "fairseq", out)
    before = {path: path.read_bytes() for path in out.iterdir()}
    for taken in (out, out / "dict.de.txt"):
        with pytest.raises(InputError, match="already in use"):
            export(artifact, "megatron", taken)
    assert {path: path.read_bytes() for path in out.iterdir()} == before
    with pytest.raises(InputError, match="inside the artifact"):
        export(artifact, "fairseq", loaders.load(artifact).path / "out")


def test_a_full_disk_leaves_nothing_behind(build, tmp_path, monkeypatch):
    def full(*args, **kwargs):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    artifact = build(config(dictionary=FAIRSEQ), files()) / "mt"
    monkeypatch.setattr(fairseq, "write_indexed", full)
    with pytest.raises(InputError, match="No space left"):
        export(artifact, "fairseq", tmp_path / "exports/out")
    assert not list((tmp_path / "exports").iterdir())


def test_damaged_ids_are_not_exported(build, tmp_path):
    folder = loaders.load(build(config(), files()) / "mt").path
    file = folder / "splits/train/source.ids.npy"
    file.chmod(0o644)
    file.write_bytes(file.read_bytes()[:-1] + b"\x01")
    with pytest.raises(InputError, match=r"source\.ids\.npy is damaged"):
        export(folder, "megatron", tmp_path / "out")
