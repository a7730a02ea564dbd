"""The texts and tokenizers that several parts use. What is slow to make is made once."""

import csv
import gzip
import json
import sysconfig
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import loaders
from benchmarks import corpus, models
from benchmarks.options import Options
from benchmarks.project import Config, Project, corpus_of
from benchmarks.timing import empty

OWN = {"our BPE": "bpe", "our unigram": "unigram"}
TOKENIZERS = (*models.NAMES, *OWN)


def prose(options: Options) -> Path:
    return corpus.generated(options.data / "books", options.scratch, options.mb)


def lines(path: Path) -> list[str]:
    return path.read_bytes().decode().split("\n")[:-1]


def chinese(data: Path) -> list[str]:
    """Tatoeba's Mandarin sentences and NTREX's."""
    tatoeba = [line.split("\t")[1] for line in lines(data / "tatoeba/cmn.txt")]
    rows = tatoeba + lines(data / "ntrex/newstest2019-ref.zho-CN.txt")
    return [row.strip() for row in rows if row.strip()]


def source_code() -> list[str]:
    """The files of this Python's standard library, without its tests, which not every one has."""
    root = Path(sysconfig.get_path("stdlib"))
    left_out = {"site-packages", "dist-packages", "test", "tests", "idle_test"}
    paths = (p for p in sorted(root.rglob("*.py")) if not left_out & {*p.relative_to(root).parts})
    return [text for path in paths if (text := path.read_text("utf-8", "replace").strip())]


def write(path: Path, rows: Iterable[str], format: str) -> Path:
    """Rows as a file of that format: with an `id` beside the `text`, if it has columns."""
    if format == "parquet":
        texts = pa.array(rows, pa.string())
        table = pa.table({"id": pa.array(range(len(texts))), "text": texts})
        pq.write_table(table, path, row_group_size=len(texts) // 16 + 1, compression="none")
        return path
    opener = gzip.open if path.suffix == ".gz" else open
    level = {"compresslevel": 6} if path.suffix == ".gz" else {}  # the gzip command's
    with opener(path, "wt", encoding="utf-8", newline="", **level) as file:
        if format == "lines":
            file.writelines(f"{row}\n" for row in rows)
        elif format == "jsonl":
            records = ({"id": n, "text": row} for n, row in enumerate(rows))
            file.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
        elif format == "tsv":
            file.write("id\ttext\n")
            file.writelines(f"{n}\t{row}\n" for n, row in enumerate(rows))
        else:
            csv.writer(file).writerows([("id", "text"), *enumerate(rows)])
    return path


def write_wet(path: Path, pages: Iterable[str]) -> Path:
    """Pages as Common Crawl stores them: each record is a gzip stream of its own."""
    with path.open("wb") as file:
        for number, page in enumerate(map(str.encode, pages)):
            head = (
                f"WARC/1.0\r\nWARC-Type: conversion\r\nWARC-Target-URI: https://{number}.test/\r\n"
                f"WARC-Date: 2024-01-01T00:00:00Z\r\nWARC-Record-ID: <urn:page:{number}>\r\n"
                "WARC-Identified-Payload-Type: text/plain\r\n"  # or datatrove would sniff each page
                f"Content-Type: text/plain\r\nContent-Length: {len(page)}\r\n\r\n"
            )
            file.write(gzip.compress(head.encode() + page + b"\r\n\r\n", 6))
    return path


def folder(options: Options) -> Path:
    """An empty folder for one part's input files."""
    return empty(options.scratch / "inputs")


def _trained(options: Options, name: str) -> Path:
    """The artifact of a tokenizer of our own, trained once on the prose."""
    store = options.scratch / "models" / f"{OWN[name]}-{options.mb}"
    if not store.exists():
        project = Project(options.scratch / "training")
        config = {"type": "sentencepiece", "model": OWN[name], "vocab_size": options.vocab_size}
        project.build(corpus_of(prose(options)), config)
        store.parent.mkdir(exist_ok=True)
        (project.folder / "store").rename(store)
        empty(project.folder).rmdir()
    return store / "d"


def model_file(options: Options, name: str) -> Path:
    """The file that a peer loads."""
    if name in OWN:
        return loaders.load(_trained(options, name)).tokenizers["text"].path / "sentencepiece.model"
    return models.fetch(name, options.scratch / "models")


def tokenizer(options: Options, name: str) -> Config:
    """A dataset's `tokenizer`."""
    if name in OWN:
        return {"type": "artifact", "path": str(_trained(options, name))}
    return {"type": "pretrained", "path": str(model_file(options, name))}
