"""A valid artifact of pairs or documents of any size, made in seconds from random ids."""

import json
import tempfile
from pathlib import Path

import numpy as np

from corpusmill.store.pool import add_to_version
from loaders.dictionary import FAIRSEQ_IDS, FAIRSEQ_TOKENS, Dictionary
from loaders.format.columns import Array
from loaders.format.manifest import (
    FORMAT,
    SEGMENTS,
    SPLITS,
    TOKENIZERS,
    Account,
    Group,
    Manifest,
    SegmentList,
    Stored,
    digest,
    segment_name,
)
from loaders.format.reference import LAST
from loaders.format.rows import classify, merged_classes
from loaders.format.schema import PAIR_ROWS, ColumnSpec, Schema
from loaders.format.segment_file import CLASSES, head_digest, packed
from loaders.text.engines import SETTINGS, WORDS, Settings
from loaders.tokenizer import DICTIONARY, PIECE_IDS, Numbering

VOCABULARY = 32_000
SEGMENT_ROWS = 250_000  # about 64 MB of such text
SEGMENT_DOCUMENTS = 32_000  # likewise


def synthetic_artifact(folder: Path, rows: int, schema: Schema = PAIR_ROWS, times: int = 1) -> Path:
    """The artifact's own folder, under `folder`. A second call finds it there.

    Its manifest lists each segment so many `times`, which makes a split larger than any disk.
    """
    dataset = Path(folder).absolute() / f"synthetic-{schema.sides[0]}-{rows}-{times}"
    if not (dataset / LAST).is_file():
        dataset.mkdir(parents=True, exist_ok=True)
        partial = Path(tempfile.mkdtemp(prefix=".", dir=dataset))
        partial.chmod(0o755)
        version = _write(partial, rows, schema, times, dataset.name)
        partial.rename(dataset / version)
        (dataset / LAST).write_text(version)
    return dataset / (dataset / LAST).read_text()


def _write(folder: Path, rows: int, schema: Schema, times: int, name: str) -> str:
    _write_tokenizer(folder / TOKENIZERS / "tokenizer")
    segments, tokens = _write_split(folder, rows, schema.sides, times)
    columns, langs, rows = schema.sides, ("de", "en")[-len(schema.sides) :], rows * times
    manifest = Manifest(
        format=FORMAT,
        columns=columns,
        tokenizers=dict.fromkeys(columns, "tokenizer"),
        hook=None,
        groups=(Group("random", langs, ((),) * len(langs)),),
        reasons=(),
        splits={"train": (Account(0, rows, rows, {}, 0, 0, tokens, dict.fromkeys(columns, 0)),)},
        statistics={},
        schema=schema.columns,
        segments={f"{SPLITS}/train": segments},
        files={
            path.relative_to(folder).as_posix(): Stored(path.stat().st_size, digest(path))
            for path in sorted(folder.rglob("*"))
            if path.is_file()
        },
    )
    kind: dict[str, object] = {"pairs": [langs]} if len(langs) > 1 else {"lang": langs[0]}
    dataset = {"corpora": ["random"], **kind, "tokenizer": {"type": "word"}}
    corpus = {"format": "parallel", "langs": langs, "splits": {"train": "random"}}
    recipe = {"name": name, "dataset": dataset, "corpora": {"random": corpus}}
    inputs = {"random": [{"files": {langs[0]: {"path": "random", "member": None}}}]}
    manifest.write(folder, {**recipe, "inputs": inputs, "resources": {}, "libraries": {}})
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


def _write_split(
    folder: Path, rows: int, columns: tuple[str, ...], times: int
) -> tuple[SegmentList, dict[str, int]]:
    """Write train, and return its segments and its tokens by column."""
    rng = np.random.default_rng(rows)
    # Ids by Zipf's law. One pool of them is repeated, as drawing each would take minutes.
    pool = np.exp(rng.uniform(np.log(4), np.log(VOCABULARY), 1_000_003)).astype("<u2")
    pool = pool.clip(4, VOCABULARY - 1)
    (folder / SEGMENTS).mkdir()
    written, tables, tokens = [], [], dict.fromkeys(columns, 0)
    step = SEGMENT_ROWS if len(columns) > 1 else SEGMENT_DOCUMENTS
    for first in range(0, rows, step):
        lines = np.arange(first, min(first + step, rows)) + 1
        arrays = _arrays(columns, lines, np.roll(pool, first), rng)
        head, values = packed(arrays, ())
        name = segment_name(add_to_version(folder, [memoryview(head), *values]))
        counts = {column: len(arrays[ColumnSpec(column, "ids").values_file]) for column in columns}
        tokens = {column: tokens[column] + counts[column] * times for column in columns}
        written.append((name, 0, len(lines), sum(counts.values()), 0, len(head), head_digest(head)))
        tables.append(arrays[CLASSES])
    (folder / SPLITS / "train").mkdir(parents=True)
    classes = merged_classes(tables).astype(np.int64)
    classes[:, -1] *= times
    np.save(folder / SPLITS / "train" / CLASSES, classes)
    types = {name: array.dtype.str for name, array in arrays.items()}
    return SegmentList(types, *zip(*written * times, strict=True)), tokens


def _arrays(
    columns: tuple[str, ...], lines: Array, ids: Array, rng: np.random.Generator
) -> dict[str, Array]:
    """Return the arrays of one segment."""
    # As in news text: a median of 22 tokens, a long tail, and sides that differ by a fifth.
    source = rng.lognormal(np.log(22), 0.55, len(lines))
    sides = (source, source * rng.lognormal(0, 0.18, len(lines)))
    lengths: list[Array] = [side.round().clip(1, 250).astype(np.int64) for side in sides]
    if len(columns) == 1:  # as on the web: a mean of 1,000 tokens
        lengths = [rng.lognormal(np.log(600), 1, len(lines)).round().clip(1).astype(np.int64)]
    classes, order = classify(np.zeros_like(lines), lengths)
    arrays = {CLASSES: classes, "order.npy": order.astype("<u4"), "line.npy": lines}
    arrays["file.npy"] = np.zeros(len(lines), "<u4")
    for column, length in zip(columns, lengths, strict=True):
        spec = ColumnSpec(column, "ids")
        arrays[spec.values_file] = np.resize(ids, length.sum())
        arrays[spec.offsets_file] = np.concatenate([[0], np.cumsum(length)])
    return arrays
