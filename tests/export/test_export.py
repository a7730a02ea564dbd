import errno
import json
import os
import subprocess

import numpy as np
import pyarrow.parquet as pq
import pytest
from tokenizers import Tokenizer, processors

import loaders
from corpusmill.export import fairseq, parquet, tables
from loaders.errors import InputError
from tests.building import decoded, single
from tests.chats import chat_config, conversations, jsonl, model_files
from tests.segmented import segment_path
from tests.store.running import PAIRS, WORDS, config, files, parallel, run

FAIRSEQ = {"min_count": 1}
PIECES = {"type": "sentencepiece", "model": "bpe", "vocab_size": 320}

MODEL = {"type": "pretrained", "path": "./model"}
TEMPLATE = "{{ bos_token }}{% for m in messages %}[{{ m.role }}]{{ m.content }}</s>{% endfor %}"
TEMPLATE += "{% if add_generation_prompt %}[assistant]{% endif %}"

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


def export(artifact, format, out, *flags):
    return run("export", artifact, "--format", format, "--out", out, *flags)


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


@pytest.mark.slow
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


@pytest.mark.slow
def test_megatron_itself_reads_our_rows_as_documents(build, tmp_path, peer):
    narrow = build(config(lang="de", tokenizer=PIECES), files()) / "mt"
    cases = [(narrow, "text"), (wide(build), "source")]
    for artifact, column in cases:
        export(artifact, "megatron", tmp_path / column, "--no-bos")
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
    assert ids == joined(model.encode(de, add_bos=True, add_eos=True) for de, _ in PAIRS[-4:])


def test_megatron_gets_bos_before_each_document(build, tmp_path):
    artifact = build(config(lang="de", tokenizer=PIECES), files()) / "mt"
    said = export(artifact, "megatron", tmp_path / "out")
    assert "id 1 starts and id 2 ends a document" in said
    rows = [[1, *row] for row in ended(loaders.load(artifact)["train"], "text")]
    prefix = tmp_path / "out/train_text_document"
    assert np.fromfile(f"{prefix}.bin", "<u2").tolist() == joined(rows)
    assert np.fromfile(f"{prefix}.idx", "<i4", len(rows), offset=34).tolist() == [*map(len, rows)]


def model(adds_bos=True):
    """The files of a byte-level model, which starts a text with BOS as Llama 3 does, or not."""
    given = model_files("llama3", TEMPLATE)
    theirs = Tokenizer.from_str(given["model/tokenizer.json"])
    if adds_bos:
        bos = [("<s>", theirs.token_to_id("<s>"))]
        theirs.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=bos)
    return given | {"model/tokenizer.json": theirs.to_str()}


@pytest.mark.parametrize(
    ("adds_bos", "text", "flags", "count"),
    [
        (True, "Yes", [], 1),
        (True, "Yes", ["--no-bos"], 0),
        (True, "<s>Yes", [], 1),
        (False, "Yes", [], 0),
        (False, "Yes", ["--bos"], 1),
    ],
)
def test_megatrons_bos_follows_the_tokenizer(build, tmp_path, adds_bos, text, flags, count):
    settings = single(MODEL, symbols=["<s>"] if "<s>" in text else [])
    artifact = build(settings, model(adds_bos) | {"train.txt": text}) / "lm"
    export(artifact, "megatron", tmp_path / "out", *flags)
    tokenizer = loaders.load(artifact).tokenizers["text"]
    wanted = [*[tokenizer.bos_id] * count, *tokenizer.encode("Yes"), tokenizer.eos_id]
    assert np.fromfile(tmp_path / "out/train_text_document.bin", "<u2").tolist() == wanted


@pytest.mark.parametrize("flag", ["--bos", "--no-bos", "--all-tokens", "--tags"])
def test_a_flag_of_another_format_is_refused(build, tmp_path, flag):
    with pytest.raises(InputError, match=f"{flag}.* is for --format"):
        export(build(config(), files()) / "mt", "parquet", tmp_path / "out", flag)


def test_bos_is_refused_where_the_tokenizer_has_none(build, tmp_path):
    given = model(False) | {"train.txt": "Yes", "model/tokenizer_config.json": "{}"}
    given["model/tokenizer.json"] = given["model/tokenizer.json"].replace("<s>", "<t>")
    with pytest.raises(InputError, match="has no BOS"):
        export(build(single(MODEL), given) / "lm", "megatron", tmp_path / "out", "--bos")


def test_megatron_gets_conversations_only_with_all_tokens(build, tmp_path):
    chats = build(chat_config(), model() | {"train.jsonl": jsonl(conversations(3))}) / "sft"
    with pytest.raises(InputError, match=r"train on the questions too\. Pass --all-tokens"):
        export(chats, "megatron", tmp_path / "out")
    with pytest.raises(InputError, match="as its template starts it"):
        export(chats, "megatron", tmp_path / "out", "--all-tokens", "--bos")
    export(chats, "megatron", tmp_path / "out", "--all-tokens")
    ids = np.fromfile(tmp_path / "out/train_text_document.bin", "<u2").tolist()
    assert ids == joined(ended(loaders.load(chats)["train"], "text"))


@pytest.mark.parametrize("layout", [{}, {"segment_mb": 0.0001}])
@pytest.mark.parametrize("format", ["fairseq", "megatron"])
def test_prompts_need_all_tokens_and_a_targets_tags_do_not(build, tmp_path, format, layout):
    keys = {"dictionary": FAIRSEQ, "preprocess": "h.py:prepare", **layout}
    hook = "prepare = lambda a, b, *langs: (a, b, 'a' if b == 'a child sees flowers' else None)"
    artifact = build(config(**keys), files() | {"h.py": hook}) / "mt"
    with pytest.raises(InputError, match=r"train on the prompts too\. Pass --all-tokens"):
        export(artifact, format, tmp_path / "out")
    assert "the end of each prompt" in export(artifact, format, tmp_path / "out", "--all-tokens")
    hook = "prepare = lambda a, b, *langs: (a, b)"
    artifact = build(config(target_prefix="<en>", **keys), {"h.py": hook}) / "mt"
    assert "each prompt" not in export(artifact, format, tmp_path / "tagged")


@pytest.mark.parametrize(
    ("tokenizer", "cure"),
    [
        (PIECES, {"special_ids": {"bos": 0, "pad": 1, "eos": 2, "unk": 3}}),
        (MODEL, {"dictionary": {"min_count": 0}}),
    ],
)
def test_the_cure_for_fairseqs_ids_loses_no_character(build, tmp_path, tokenizer, cure):
    valid = [("Zoë zahlt 12 €", "中文")]
    artifact = build(config(tokenizer=tokenizer), files(valid=valid) | model()) / "mt"
    with pytest.raises(InputError) as refusal:
        export(artifact, "fairseq", tmp_path / "out")
    assert json.dumps(cure)[1:-1].replace('"', "") in str(refusal.value)
    data = loaders.load(build(config(tokenizer=tokenizer, **cure)) / "mt")
    export(data.path, "fairseq", tmp_path / "out")
    assert decoded(data, "valid") == valid
    ids = np.fromfile(tmp_path / "out/valid.de-en.en.bin", "<u2").tolist()
    assert ids == joined(ended(data["valid"], "target"))


SIDES = {"tokenizer": {"source": WORDS, "target": {**WORDS, "lowercase": True}}}


@pytest.mark.parametrize(
    ("format", "settings", "cure"),
    [
        ("fairseq", {"tokenizer": PIECES}, r"bos 1, pad 0.*Set `special_ids: \{bos: 0, pad: 1"),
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
    said = export(store / "mt", "fairseq", tmp_path / "out", "--all-tokens")
    assert "no place for the end of each prompt" in said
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
    file = segment_path(folder)
    file.chmod(0o644)
    file.write_bytes(file.read_bytes()[:-1] + b"\x01")
    with pytest.raises(InputError, match=r"safetensors is damaged"):
        export(folder, "megatron", tmp_path / "out")
