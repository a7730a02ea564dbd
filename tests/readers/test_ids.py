"""`format: megatron` and `fairseq`: ids that are taken as they are."""

import struct
from itertools import accumulate

import numpy as np
import pytest
from tokenizers import ByteLevelBPETokenizer

import loaders
from corpusmill import readers
from corpusmill.readers import FilePart
from loaders.errors import InputError
from tests.building import build_in, corpusmill, corpusmill_here, lines, slow, write
from tests.pretrained import without_comparing
from tests.readers.reading import corpus, locate, numbered

BOS, EOS = 0, 2
WORDS = ["a", "b", "c", "d", "e", "f", "g", "h"]  # the ids 4 to 11
DICTIONARY = lines(f"{word} 1" for word in WORDS)
CODES = {"u1": 1, "<i2": 3, "<i4": 4, "<i8": 5, "<u2": 8, "<u4": 9}


def indexed(prefix, sequences, documents=None, dtype="<u2"):
    """The two files, written without our export. With `documents` the index is Megatron's."""
    lengths, size = list(map(len, sequences)), np.dtype(dtype).itemsize
    index = b"MMIDIDX\0\0" + struct.pack("<QBQ", 1, CODES[dtype], len(lengths))
    index += struct.pack("<Q", len(documents)) if documents else b""
    index += np.array(lengths, "<i4").tobytes()
    index += (np.array([0, *accumulate(lengths)][:-1], "<i8") * size).tobytes()
    index += np.array(documents or [], "<i8").tobytes()
    ids = np.array([id for sequence in sequences for id in sequence], dtype)
    return {f"{prefix}.idx": index, f"{prefix}.bin": ids.tobytes()}


def megatron(prefix, rows, **options):
    return indexed(prefix, rows, list(range(len(rows) + 1)), **options)


def config(splits=("train",), keys=None, **dataset):
    ids = {"format": "megatron", "lang": "en", "splits": {x: x for x in splits}, **(keys or {})}
    defaults = {"corpora": ["ids"], "lang": "en", "tokenizer": {"type": "word"}}
    defaults["dictionary"] = {"path": "dict.txt"}
    text = {"format": "lines", "lang": "en", "splits": {"train": "text.txt"}}
    return {"corpora": {"ids": ids, "text": text}, "datasets": {"lm": defaults | dataset}}


def built(folder, settings, files):
    return loaders.load(build_in(folder, settings, {"dict.txt": DICTIONARY} | files) / "lm")


def ids_by_line(split):
    frame = split.to_pandas()
    return {line: list(ids) for line, ids in zip(frame["line"], frame["ids"], strict=True)}


def random_rows(seed, count):
    random = np.random.default_rng(seed)
    return [[*random.integers(4, 12, random.integers(1, 30)).tolist(), EOS] for _ in range(count)]


@pytest.mark.parametrize("dtype", CODES)
def test_a_document_is_all_of_its_sequences_in_any_type(tmp_path, dtype, any_block_size):
    write(tmp_path, files=indexed("a", [[4, 5], [6, 2], [], [100, 2]], [0, 2, 2, 3, 4], dtype))
    for name in ("a", "a.bin", "a.idx", "*", "*.bin"):
        rows = numbered(corpus("megatron", name, lang="en"), tmp_path)
        assert rows == [(1, "4 5 6 2"), (2, ""), (3, ""), (4, "100 2")]


@pytest.mark.parametrize("count", [1, 2, 7, 100])
def test_the_parts_of_a_pair_have_each_row_once_and_know_their_lines(tmp_path, count):
    sides = {"en": random_rows(0, 40), "de": random_rows(1, 40)}
    for lang, rows in sides.items():
        write(tmp_path, files=indexed(f"train.de-en.{lang}", rows))
    model, found = corpus("fairseq", "train", langs=["en", "de"]), []
    (source,) = locate(model, tmp_path)
    for part in (FilePart(index, count) for index in range(count)):
        for block in readers.read(model, source.files, ["de", "en"], part):
            numbers = block.lines + readers.lines_before(model, source.files, part)
            found += zip(numbers.tolist(), *(x.to_pylist() for x in block.texts), strict=True)
    spelt = ([" ".join(map(str, row)) for row in sides[lang]] for lang in ("de", "en"))
    assert found == list(zip(range(1, 41), *spelt, strict=True))


GOOD = megatron("a", [[4, 2], [5, 6, 2], [7, 2]])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.idx": GOOD["a.idx"]}, r"There is no \S+a.bin"),
        (GOOD | {"a.bin": GOOD["a.bin"][:-2]}, "has 12 bytes, and its index expects 14"),
        (GOOD | {"a.idx": GOOD["a.idx"][:-8]}, "is cut short"),
        (GOOD | {"a.idx": b""}, "is no index"),
        (GOOD | {"a.idx": b"TNTIDX\0\0" + bytes(40)}, "--dataset-impl mmap"),
        (indexed("a", [[4, 2]]), "Set `format: fairseq`"),
        (indexed("a", [[4], [2]], [0, 1]), "in no document"),
        (indexed("a", [[4], [2]], [0, 2, 1, 2]), "out of order"),
    ],
)
def test_files_that_do_not_fit_each_other_are_refused(tmp_path, files, message):
    write(tmp_path, files=files)
    with pytest.raises(InputError, match=message):
        numbered(corpus("megatron", "a", lang="en"), tmp_path)


def test_no_damage_to_an_index_loses_an_id_or_crashes(tmp_path):
    model, whole = corpus("megatron", "a", lang="en"), ["4", "2", "5", "6", "2", "7", "2"]
    write(tmp_path, files=GOOD)
    (source,), refused = locate(model, tmp_path), 0
    for at, mask in ((at, mask) for at in range(len(GOOD["a.idx"])) for mask in (1, 128)):
        index = bytearray(GOOD["a.idx"])
        index[at] ^= mask
        write(tmp_path, files={"a.idx": bytes(index)})
        try:
            parts = (readers.read(model, source.files, ["en"], FilePart(n, 2)) for n in range(2))
            rows = [row for part in parts for block in part for row in block.texts[0].to_pylist()]
            assert " ".join(rows).split() == whole, at
        except InputError:
            refused += 1
    assert refused > len(GOOD["a.idx"])


def test_sides_of_unequal_length_are_refused(tmp_path):
    write(tmp_path, files=indexed("t.en", [[4, 2]]) | indexed("t.de", [[4, 2], [5, 2]]))
    with pytest.raises(InputError, match=r"t.en.idx has 1 rows, but \S+t.de.idx has 2"):
        numbered(corpus("fairseq", "t", langs=["en", "de"]), tmp_path)


def test_rows_are_stored_bare_compared_by_their_ids_and_traced(tmp_path):
    rows = [[BOS, 4, 5, EOS], [6, 3, 7, EOS], [6, 3, 7, EOS], [EOS], [8, 9, EOS], [8, EOS, 9, EOS]]
    files = megatron("train", rows) | megatron("valid", [[8, 9, EOS]], dtype="<i4")
    data = built(tmp_path, config(["train", "valid"], clean={"dedup": True}), files)
    assert ids_by_line(data["train"]) == {1: [4, 5], 2: [6, 3, 7], 6: [8, EOS, 9]}
    assert data.file_path("ids", 0, "en") == "train.bin"
    assert data["valid"].to_pandas()["text"].tolist() == ["e f"]
    dropped = corpusmill_here("dropped", "store/lm", cwd=tmp_path).stdout
    for text in ("empty: 1 row", "train.bin:3", "en: 6 3 7 2", "matches valid.bin:1"):
        assert text in dropped


@pytest.mark.slow
def test_the_version_is_the_same_for_any_shard_size_and_held_out_rows_get_text(tmp_path):
    rows, long = random_rows(2, 300), np.random.default_rng(3).integers(4, 12, 300).tolist()
    rows += [rows[0], [*long, EOS], [*long[:-1], EOS]]
    clean = {"dedup": True, "near_dedup": {"n": 8}}
    settings, versions = config(clean=clean, holdout={"valid": 5}), set()
    for shard_mb in (64, 0.005):
        data = built(tmp_path, settings | {"shard_mb": shard_mb}, megatron("train", rows))
        versions.add(data.version)
    kept = ids_by_line(data["train"]) | ids_by_line(data["valid"])
    assert len(versions) == 1 and len(kept) > 280 and kept.keys() & {301, 302, 303} == {302}
    assert all(ids == rows[line - 1][:-1] for line, ids in kept.items())
    for _, row in data["valid"].to_pandas().iterrows():
        assert row["text"].split() == [WORDS[id - 4] for id in row["ids"]]
    assert "confirmed" in corpusmill_here("rebuild", "store/lm", cwd=tmp_path).stdout
    assert "duplicate" in corpusmill_here("preview", cwd=tmp_path).stdout


@pytest.mark.slow
def test_snakemake_mixes_ids_without_eos_with_text(tmp_path):
    settings = config(keys={"has_eos": False}, corpora=["ids", "text"], keep_text=True)
    files = megatron("train", [[4, 5], [6]]) | {"text.txt": "h g\n", "dict.txt": DICTIONARY}
    write(tmp_path, settings, files)
    done = corpusmill("build", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    frame = loaders.load(tmp_path / "store/lm")["train"].to_pandas()
    found = {text: list(ids) for text, ids in zip(frame["text"], frame["ids"], strict=True)}
    assert found == {"a b": [4, 5], "c": [6], "h g": [11, 10]}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([4, 12, EOS], "the id 12 is beyond the vocabulary, whose ids run from 0 to 11"),
        slow([-1, EOS], "the id -1 is beyond the vocabulary"),
        slow([4, 5], "it ends in the id 5, and the tokenizer's EOS is 2"),
    ],
)
def test_ids_of_another_tokenizer_are_refused_by_their_document(tmp_path, row, message):
    files = megatron("train", [*random_rows(0, 20), row], dtype="<i4")
    with pytest.raises(InputError, match=f"train.bin, document 21: {message}"):
        built(tmp_path, config() | {"shard_mb": 0.003}, files)


@pytest.mark.slow
def test_another_dictionary_than_the_one_beside_the_ids_is_refused(tmp_path):
    files = indexed("bin/train", [[4, EOS]]) | {"bin/dict.txt": DICTIONARY.replace("c", "z")}
    keys = {"format": "fairseq", "splits": {"train": "bin/train"}}
    with pytest.raises(InputError, match=r"bin/dict.txt gives the id 6 to 'z', but .* to 'c'"):
        built(tmp_path, config(keys=keys), files)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (config(dictionary={"min_count": 1}), "name the vocabulary that made them"),
        (config(tokenizer={"type": "bytelevel", "vocab_size": 300}), "name the vocabulary"),
        (config(clean={"min_chars": 5}), "`clean.min_chars` needs text"),
        (config(edit={"dedup_lines": True}), "`edit.dedup_lines` needs text"),
        (config(preprocess="hook.py:run"), "`preprocess` needs text"),
        (config(holdout={"valid": {"from": "store/a"}}), "`holdout.valid.from` needs text"),
        (config(tokenizer={"type": "pretrained", "path": "./a", "extend": 9}), "extend` needs"),
        (config(keep_text="raw"), "`keep_text: raw` needs text"),
        (config(corpora=["ids", "text"], clean={"dedup": True}), "cannot compare the ids"),
        (config(["valid"], corpora=["ids", "text"]), "`clean.drop_eval_overlap` cannot compare"),
        (config(keys={"splits": {"train": {"path": "a.zip", "member": "a"}}}), "unpack them"),
        (config(keys={"format": "fairseq", "langs": ["en", "de"]}), "give either `lang`"),
    ],
)
def test_what_would_take_ids_for_text_is_refused(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        build_in(tmp_path, settings)


def exported(folder, format):
    done = corpusmill_here("export", "store/lm", "--format", format, "--out", "out", cwd=folder)
    assert done.returncode == 0, done.stderr
    return folder / "out"


def test_the_real_megatron_files_export_again_byte_for_byte(shared, tmp_path):
    real = shared / "data/megatron"
    names = (str(real / f"gpt2-tiny-{name}") for name in ("vocab.json", "merges.txt"))
    tokenizer, prefix = ByteLevelBPETokenizer(*names), real / "meg-gpt2-openwebtext_text_document"
    tokenizer.add_special_tokens(["<|endoftext|>"])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    pretrained = {"type": "pretrained", "path": "tokenizer.json"}
    settings = config(keys={"splits": {"train": prefix}}, tokenizer=pretrained)
    del settings["datasets"]["lm"]["dictionary"]
    with without_comparing():
        build_in(tmp_path, settings | {"shard_mb": 3})
    out = exported(tmp_path, "megatron")
    for suffix in (".bin", ".idx"):
        ours = out / f"train_text_document{suffix}"
        assert ours.read_bytes() == prefix.with_suffix(suffix).read_bytes()


def test_the_real_fairseq_files_export_again_byte_for_byte(shared, tmp_path):
    real, sides = shared / "data/fairseq/data-bin", {"source": "en", "target": "de"}
    splits = {split: real / split for split in ("train", "valid", "test")}
    dataset = {"corpora": ["ids"], "pairs": [["en", "de"]], "tokenizer": {"type": "word"}}
    dataset["dictionary"] = {x: {"path": real / f"dict.{lang}.txt"} for x, lang in sides.items()}
    dataset["clean"] = {"drop_eval_overlap": False}
    ids = {"format": "fairseq", "langs": ["en", "de"], "splits": splits}
    build_in(tmp_path, {"corpora": {"ids": ids}, "datasets": {"lm": dataset}, "shard_mb": 2})
    out = exported(tmp_path, "fairseq")
    theirs = {path.name: path.read_bytes() for path in real.iterdir() if path.suffix != ".log"}
    assert {path.name: path.read_bytes() for path in out.iterdir()} == theirs
