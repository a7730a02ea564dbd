"""The files that jobs pass on: Arrow for rows, zip for a tokenizer's files."""

import json
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from corpusmill.readers.alignment import FileEnd, check_aligned
from corpusmill.stages.tasks import Kept, Text
from loaders.dictionary import Dictionary
from loaders.rows import Array

# A job takes this much text at a time, however large its shard is.
RUN_BYTES = 80 * 2**20

# The destination of a line that only other languages' files have, and that so is in no split.
NO_ROW = 255

_NOTES = ".notes"


def read_table(path: str | Path) -> pa.Table:
    """Memory-mapped: only what is touched is read."""
    with pa.memory_map(str(path)) as file:
        return pa.ipc.open_file(file).read_all()


def write_blocks(
    path: Path,
    schema: pa.Schema,
    blocks: Iterable[Iterable[pa.Array]],
    notes: Any = None,
    ends: Mapping[int, Mapping[str, FileEnd]] | None = None,
) -> None:
    """`ends` may be filled while the blocks are made: see `padding`."""
    schema = schema.with_metadata({"notes": json.dumps(notes)})
    with pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, schema) as writer:
        for columns in blocks:
            writer.write_batch(pa.record_batch(list(columns), schema=schema))
        if ends:
            last = pa.RecordBatch.from_pylist([], schema)
            writer.write_batch(last, custom_metadata={"ends": json.dumps(ends, default=vars)})


def write_arrays(path: Path, arrays: Mapping[str, Array], notes: Any = None) -> None:
    """Arrays of any lengths, each of which can be mapped on its own."""
    columns = [pa.LargeListArray.from_arrays([0, len(array)], array) for array in arrays.values()]
    schema = pa.schema(zip(arrays, (column.type for column in columns), strict=True))
    write_blocks(path, schema, [columns] if columns else [], notes)


def read_arrays(path: str | Path) -> dict[str, Array]:
    table = read_table(path)
    return {name: table[name].chunk(0).values.to_numpy() for name in table.column_names}


def read_notes(path: str | Path) -> Any:
    with pa.memory_map(str(path)) as file:
        return json.loads(pa.ipc.open_file(file).schema.metadata[b"notes"])


def read_shard(text: Text) -> pa.Table:
    """A shard's rows. The slices of a file are about equal in bytes."""
    table = read_table(text.file)
    blocks = table.to_batches()
    rows = np.cumsum([0, *map(len, blocks)])
    size = np.cumsum([0, *(block.get_total_buffer_size() for block in blocks)])
    cuts = np.array([text.index, text.index + 1]) / text.count * size[-1]
    start, stop = np.interp(cuts, size, rows).round().astype(int).tolist()
    return table.slice(start, stop - start)


def text_blocks(text: Text) -> Iterator[tuple[slice, list[pa.Array]]]:
    """Each block's rows within the shard, and its columns."""
    start = 0
    for block in read_shard(text).to_batches():
        if len(block):
            yield slice(start, start + len(block)), [block[name] for name in text.columns]
            start += len(block)


def runs(text: Text) -> Iterator[list[tuple[slice, list[pa.Array]]]]:
    """Consecutive blocks, RUN_BYTES at a time."""
    run, size = [], 0
    for rows, columns in text_blocks(text):
        run.append((rows, columns))
        size += sum(column.nbytes for column in columns)
        if size >= RUN_BYTES:
            yield run
            run, size = [], 0
    if run:
        yield run


def padding(text: Text) -> Array:
    """bool [rows]: the blank lines that end the files of all of the text's own languages.

    They are there only as another language's file goes on. This is also where the two files
    of such a pair are found to be of equal length.
    """
    table = read_shard(text)
    found = np.zeros(len(table), bool)
    with pa.memory_map(text.file) as file:
        reader = pa.ipc.open_file(file)
        last = reader.num_record_batches - 1
        notes = reader.get_batch_with_custom_metadata(last).custom_metadata if last >= 0 else None
    for number, by_lang in json.loads(notes[b"ends"]).items() if notes else ():
        ends = [FileEnd(**by_lang[lang]) for lang in sorted(text.columns)]
        check_aligned(ends)
        end = max(own.filled for own in ends)
        found |= (table[".file"].to_numpy() == int(number)) & (table[".line"].to_numpy() > end)
    return found


def verdicts(kept: Kept) -> tuple[Array, Array]:
    """uint8 [rows] each: why a row is dropped, and the holdout split it moves to; 0 for neither."""
    arrays = read_arrays(kept.mask or kept.clean)
    return arrays["reason"], arrays.get("destination", np.zeros_like(arrays["reason"]))


def in_train(kept: Kept) -> Array:
    reason, destination = verdicts(kept)
    return np.asarray((reason == 0) & (destination == 0))


def times_in_train(kept: Sequence[Kept]) -> Array:
    """int64 [rows]: by how many of the pairs that share a column each row is kept."""
    total = in_train(kept[0]).astype(np.int64)
    for other in kept[1:]:
        total += in_train(other)
    return total


def kept_text(arrays: Mapping[str, Array], columns: Sequence[Array]) -> dict[str, Any]:
    """The notes of verdicts: how much stays in train. `columns` has each row's bytes."""
    kept = (arrays["reason"] == 0) & (arrays.get("destination", 0) == 0)
    return {"rows": int(kept.sum()), "bytes": [int(sizes[kept].sum()) for sizes in columns]}


def unknown_notes(dictionary: Dictionary) -> dict[str, Any]:
    """The notes of ids: which is unknown, and the tag that would have that id too."""
    unk = dictionary.special_ids.unk
    is_named = unk is not None and dictionary.index(dictionary[unk]) == unk
    return {"id": unk, "tag": dictionary[unk] if unk is not None and is_named else None}


def write_files(path: Path, files: Mapping[str, bytes], notes: Any) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_NOTES), json.dumps(notes))
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content)


def read_files(path: str | Path, *names: str) -> dict[str, bytes]:
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in names or archive.namelist()[1:]}


def read_file_notes(path: str | Path) -> Any:
    return json.loads(read_files(path, _NOTES)[_NOTES])
