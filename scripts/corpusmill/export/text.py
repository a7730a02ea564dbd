"""Line-aligned files of text, as Marian and OpusTrainer read them."""

from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.export.tables import tables
from corpusmill.store.record import Record
from loaders.artifact import Artifact
from loaders.errors import InputError
from loaders.format.schema import prefixed


def write_text(record: Record, out: Path) -> list[str]:
    artifact, manifest, decoded = Artifact(record.folder), record.manifest, []
    for name, split in artifact.items():
        decoded += [] if split.rows.text else [name]
        for langs in dict.fromkeys(manifest.groups[x.group].langs for x in manifest.splits[name]):
            is_pair = len(langs) == 2
            start = f"{name}.{'-'.join(langs)}" if is_pair else name
            ends = langs if len(set(langs)) == len(langs) else manifest.columns
            with ExitStack() as stack:
                files = [stack.enter_context((out / f"{start}.{x}").open("wb")) for x in ends]
                for table in tables(split.select(pair=langs) if is_pair else split):
                    for side, file in zip(manifest.columns, files, strict=True):
                        file.writelines(f"{x}\n".encode() for x in _lines(artifact, table, side))
    notes = []
    if decoded:
        notes.append(
            f"The text of {', '.join(decoded)} is decoded from its ids, and so lacks what the "
            "tokenizer does not keep. Build with `keep_text: true` to export it as it was read."
        )
    if any(tags for group in manifest.groups for tags in group.prefixes):
        notes.append("The rows' tags are left out.")
    return notes


def _lines(artifact: Artifact, table: pa.Table, side: str) -> list[str]:
    texts = table[prefixed(side, "text")].fill_null("")
    for row in table.filter(pc.match_substring_regex(texts, r"[\r\n]"))[:1].to_pylist():
        path = artifact.file_path(row["corpus"], row["file"], row[prefixed(side, "lang")])
        raise InputError(
            f"The row from {path}, line {row['line']}, has a line break, so it would become "
            "several lines. Use --format parquet, which keeps each row whole."
        )
    return list(texts.to_pylist())
