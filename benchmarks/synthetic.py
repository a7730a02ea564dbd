"""A valid artifact of pairs with any number of rows, made in seconds from random ids."""

import json
import tempfile
from pathlib import Path

import numpy as np

from loaders.dictionary import FAIRSEQ_IDS, FAIRSEQ_TOKENS, Dictionary
from loaders.format.columns import Array, narrowest
from loaders.format.manifest import (
    FORMAT,
    SPLITS,
    TOKENIZERS,
    Account,
    Group,
    Manifest,
    Stored,
    digest,
)
from loaders.format.reference import LAST
from loaders.format.rows import classify
from loaders.format.schema import ColumnSpec, Schema
from loaders.text.engines import SETTINGS, WORDS, Settings
from loaders.tokenizer import DICTIONARY, PIECE_IDS, Numbering

VOCABULARY = 32_000
COLUMNS = ("source", "target")


def synthetic_artifact(folder: Path, rows: int) -> Path:
    """The artifact's own folder, under `folder`. A second call finds it there."""
    dataset = Path(folder).absolute() / f"synthetic-{rows}"
    if not (dataset / LAST).is_file():
        dataset.mkdir(parents=True, exist_ok=True)
        partial = Path(tempfile.mkdtemp(prefix=".", dir=dataset))
        partial.chmod(0o755)
        version = _write(partial, rows, dataset.name)
        partial.rename(dataset / version)
        (dataset / LAST).write_text(version)
    return dataset / (dataset / LAST).read_text()


def _write(folder: Path, rows: int, name: str) -> str:
    _write_tokenizer(folder / TOKENIZERS / "tokenizer")
    tokens = _write_split(folder / SPLITS / "train", rows)
    manifest = Manifest(
        format=FORMAT,
        columns=COLUMNS,
        tokenizers=dict.fromkeys(COLUMNS, "tokenizer"),
        hook=None,
        groups=(Group("random", ("de", "en"), ((), ())),),
        reasons=(),
        splits={"train": (Account(0, rows, rows, {}, 0, 0, tokens, dict.fromkeys(COLUMNS, 0)),)},
        statistics={},
        schema=Schema.of(COLUMNS).columns,
        files={
            path.relative_to(folder).as_posix(): Stored(path.stat().st_size, digest(path))
            for path in sorted(folder.rglob("*"))
            if path.is_file()
        },
    )
    dataset = {"corpora": ["random"], "pairs": [["de", "en"]], "tokenizer": {"type": "word"}}
    corpus = {"format": "parallel", "langs": ["de", "en"], "splits": {"train": "random"}}
    recipe = {"name": name, "dataset": dataset, "corpora": {"random": corpus}}
    manifest.write(folder, {**recipe, "inputs": {}, "resources": {}, "libraries": {}})
    return manifest.version


def _write_tokenizer(folder: Path) -> None:
    words = [*FAIRSEQ_TOKENS, *(f"w{id}" for id in range(len(FAIRSEQ_TOKENS), VOCABULARY))]
    Dictionary(words).save(folder / DICTIONARY)
    Numbering(VOCABULARY, FAIRSEQ_IDS, (0, 1, 2)).write(folder)
    (folder / SETTINGS).write_bytes(
        Settings("words", FAIRSEQ_IDS, splitter="whitespace").to_bytes()
    )
    (folder / WORDS).write_text(json.dumps(words))
    np.save(folder / PIECE_IDS, np.arange(VOCABULARY, dtype="<u2"))


def _write_split(folder: Path, rows: int) -> dict[str, int]:
    """Returns the tokens by column."""
    folder.mkdir(parents=True)
    rng = np.random.default_rng(rows)
    # As in news text: a median of 22 tokens, a long tail, and sides that differ by a fifth.
    source = rng.lognormal(np.log(22), 0.55, rows)
    sides = (source, source * rng.lognormal(0, 0.18, rows))
    lengths: list[Array] = [side.round().clip(1, 250).astype(np.int64) for side in sides]
    for column, length in zip(COLUMNS, lengths, strict=True):
        # Ids by Zipf's law. One pool of them is repeated, as drawing each would take minutes.
        pool = np.exp(rng.uniform(np.log(4), np.log(VOCABULARY), 1_000_003)).astype("<u2")
        values, offsets = (spec := ColumnSpec(column, "ids")).values_file, spec.offsets_file
        np.save(folder / values, np.resize(pool.clip(4, VOCABULARY - 1), length.sum()))
        np.save(folder / offsets, np.concatenate([[0], np.cumsum(length)]))
    classes, order = classify(np.zeros(rows, np.int64), lengths)
    np.save(folder / "classes.npy", classes)
    np.save(folder / "order.npy", order.astype(narrowest(rows)))
    np.save(folder / "file.npy", np.zeros(rows, narrowest(0)))
    np.save(folder / "line.npy", np.arange(1, rows + 1, dtype=narrowest(rows)))
    return {column: int(length.sum()) for column, length in zip(COLUMNS, lengths, strict=True)}
