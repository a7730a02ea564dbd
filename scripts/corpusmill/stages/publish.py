"""Assemble the artifact and put it in the store. The output holds its version."""

import json
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from corpusmill.arrays import to_lists, to_ragged
from corpusmill.cleaning.reasons import REASONS
from corpusmill.config.base import TRAIN
from corpusmill.stages.accounts import by_group
from corpusmill.stages.hook_files import copy_hook
from corpusmill.stages.npy import unpack
from corpusmill.stages.shards import (
    read_arrays,
    read_file_notes,
    read_files,
    read_shard,
    read_table,
)
from corpusmill.stages.tables import Part, RaggedColumn, flat, write_table
from corpusmill.stages.tasks import Portion, Publish
from corpusmill.store.publish import building, point, publish, seal
from loaders.manifest import DROPPED, FORMAT, SPLITS, TOKENIZERS, Manifest
from loaders.rows import PROMPT, Array, narrowest


def run(task: Publish, output: Path, threads: int) -> None:
    accounts = {split: by_group([p.share for p in own]) for split, own in task.splits.items()}
    # Only the reasons that occur, so that a new rule in a later release changes no version.
    found = {why for split in accounts.values() for a in split for why in a.dropped}
    reasons = (REASONS[0], *(why for why in REASONS if why in found))
    codes = np.array([reasons.index(why) if why in found else 0 for why in REASONS], np.uint8)
    with building(Path(task.store) / task.name) as folder:
        with ThreadPoolExecutor(threads) as pool:
            for split in task.splits:
                lost = any(account.dropped for account in accounts[split])
                _write_split(task, split, folder, codes if lost else None, pool)
        names = ("classes.npy", "order.npy")
        unpack(Path(task.order), (folder / SPLITS / s / n for s in sorted(accounts) for n in names))
        if task.hook:
            copy_hook(task.hook, folder)
        statistics = {name: json.loads(Path(f).read_bytes()) for name, f in task.statistics.items()}
        manifest = Manifest(
            format=FORMAT,
            columns=task.columns,
            tokenizers=_write_tokenizers(task, folder / TOKENIZERS),
            hook=task.function,
            groups=task.groups,
            reasons=reasons,
            splits=accounts,
            statistics=statistics,
            files=seal(folder, threads),
        )
        publish(folder, manifest, task.recipe.model_dump(mode="json"))
        point(Path(task.store) / task.name, manifest.version)
    output.write_text(manifest.version, "ascii")


def _write_split(
    task: Publish, split: str, folder: Path, codes: Array | None, pool: Executor
) -> None:
    portions = list(zip(task.splits[split], _lines_before(task.splits[split]), strict=True))
    notes, with_text = (
        list(map(read_file_notes, task.dictionaries)),
        task.keep_text or split != TRAIN,
    )
    kept = [partial(_kept, task, *portion, notes, with_text) for portion in portions]
    write_table(folder / SPLITS / split, kept, pool)
    if codes is not None:
        dropped = [partial(_dropped, task, *portion, codes) for portion in portions]
        write_table(folder / DROPPED / split, dropped, pool)


def _lines_before(portions: Sequence[Portion]) -> Iterator[int]:
    """For each portion, the lines of its file that earlier parts of that file hold."""
    before = 0
    for earlier, portion in zip([None, *portions], portions, strict=False):
        if not (earlier and portion.continues):
            before = 0
        elif len(lines := read_shard(earlier.text)[".line"]):
            before += lines[-1].as_py()
        yield before


def _as_read(task: Publish, portion: Portion, lines_before: int) -> tuple[Part, Array]:
    """All of a portion's rows with their origin and text, and why each is dropped."""
    verdicts = read_arrays(portion.share.filtered)
    table = read_shard(portion.text)
    origin = {
        "file": flat(table[".file"]) + portion.first_file,
        "line": flat(table[".line"]) + lines_before,
    }
    langs = zip(task.columns, portion.text.columns, strict=True)
    text = {(c, "text"): RaggedColumn(table[lang], np.dtype(np.uint8)) for c, lang in langs}
    rows = verdicts["destination"] == portion.share.destination
    return Part(rows, origin, text), verdicts["reason"]


def _kept(
    task: Publish, portion: Portion, lines_before: int, notes: list[Any], with_text: bool
) -> Part:
    """`notes` are those of each column's dictionary."""
    read, reason = _as_read(task, portion, lines_before)
    rows = [read_table(file)["ids"] for file in portion.ids]
    dtypes = [narrowest(own["size"] - 1) for own in notes]
    prefixes = zip(notes, task.groups[portion.share.group].prefixes, strict=True)
    tags = [[own["tags"][tag] for tag in prefix] for own, prefix in prefixes]
    ids = dict(zip(task.columns, map(RaggedColumn, rows, dtypes, tags), strict=True))
    if len(task.columns) == 2:  # the target's tags are its prompt even without a hook
        prompts = rows[2].chunks if rows[2:] else [pa.nulls(len(reason), rows[1].type)]
        prompts = pa.chunked_array([to_lists(to_ragged(chunk)) for chunk in prompts], rows[1].type)
        ids[PROMPT] = RaggedColumn(prompts, dtypes[1], tags[1])
    return Part(
        read.rows & (reason == 0),
        {**read.flat, "no_source": flat(rows[0].is_null())},
        {**{(name, "ids"): own for name, own in ids.items()}, **(read.ragged if with_text else {})},
    )


def _dropped(task: Publish, portion: Portion, lines_before: int, codes: Array) -> Part:
    read, reason = _as_read(task, portion, lines_before)
    why = {"group": np.full(len(reason), portion.share.group), "reason": codes[reason]}
    return Part(read.rows & (reason != 0), {**read.flat, **why}, read.ragged)


def _write_tokenizers(task: Publish, folder: Path) -> dict[str, str]:
    contents = dict(zip(task.columns, map(read_files, task.dictionaries), strict=True))
    shared = contents[task.columns[0]] == contents[task.columns[-1]]
    names = {column: "shared" if shared else column for column in task.columns}
    for column, files in contents.items():
        (folder / names[column]).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (folder / names[column] / name).write_bytes(content)
    return names
