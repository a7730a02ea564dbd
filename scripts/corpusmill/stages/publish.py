"""Assemble the artifact and put it in the store. The output holds its version."""

import json
import shutil
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from corpusmill.cleaning.reasons import REASONS
from corpusmill.config.base import TRAIN
from corpusmill.stages.accounts import by_group
from corpusmill.stages.npy import unpack
from corpusmill.stages.shards import read_arrays, read_files, read_shard, read_table
from corpusmill.stages.tables import Part, flat, write_table
from corpusmill.stages.tasks import Portion, Publish
from corpusmill.store.publish import building, point, publish, seal
from loaders.manifest import DROPPED, FORMAT, HOOK, SPLITS, TOKENIZERS, Manifest
from loaders.rows import Array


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
            shutil.copyfile(task.hook.checked()["hook"], folder / HOOK)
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
    portions, with_text = task.splits[split], task.keep_text or split != TRAIN
    kept = [partial(_kept, task, portion, with_text) for portion in portions]
    write_table(folder / SPLITS / split, kept, pool)
    if codes is not None:
        dropped = [partial(_dropped, task, portion, codes) for portion in portions]
        write_table(folder / DROPPED / split, dropped, pool)


def _as_read(task: Publish, portion: Portion) -> tuple[Part, Array]:
    """All of a portion's rows with their origin and text, and why each is dropped."""
    verdicts = read_arrays(portion.share.filtered)
    table = read_shard(portion.text)
    origin = {"file": flat(table[".file"]) + portion.first_file, "line": flat(table[".line"])}
    langs = zip(task.columns, portion.text.columns, strict=True)
    text = {(column, "text"): table[lang] for column, lang in langs}
    return Part(verdicts["destination"] == portion.share.destination, origin, text), verdicts[
        "reason"
    ]


def _kept(task: Publish, portion: Portion, with_text: bool) -> Part:
    read, reason = _as_read(task, portion)
    table = read_table(portion.ids)
    ids = {(column, "ids"): table[column] for column in table.column_names}
    return Part(
        read.rows & (reason == 0),
        {**read.flat, "no_source": flat(table[0].is_null())},
        {**ids, **(read.ragged if with_text else {})},
    )


def _dropped(task: Publish, portion: Portion, codes: Array) -> Part:
    read, reason = _as_read(task, portion)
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
