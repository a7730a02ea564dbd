"""A split of a Hugging Face data set, saved once as a Parquet file that can be hashed.

The libraries are imported late: a plan that finds the file saved needs none of them.
"""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from corpusmill.files import replace_text, replacing
from corpusmill.locks import lock
from corpusmill.readers import paths
from corpusmill.readers.base import Located
from corpusmill.readers.labels import LABELS
from corpusmill.readers.records import RecordFormat
from loaders.errors import InputError
from loaders.format.metadata import flattened
from loaders.format.stamps import stamp

_BATCH_ROWS = 128  # rows may be books
_GROUP_BYTES = 32 << 20
_NO_NUMBER = ("", "NA", "N/A", "#N/A", "NaN", "nan", "None", "null", "NULL")


@dataclass(frozen=True)
class HubDataset:
    name: str  # on the hub, or a local folder
    config: str | None
    revision: str | None
    corpus: RecordFormat  # which says what columns are wanted
    max_rows: int | None = None  # after so many, the stream is read no further


def snapshot(source: HubDataset, split: str, disk: paths.Tree, cache: Path) -> Located:
    folder = disk.absolute(source.name)
    local = Path(folder).is_dir()
    if not local and (source.name.startswith(("/", ".", "~")) or source.name.count("/") > 1):
        raise InputError(f"{folder} is not a folder. Correct the corpus's `name`.")
    origin = [folder, _state(folder, cache)] if local else [source.name, source.revision]
    home = cache.absolute() / "huggingface" / _key(origin)
    corpus = source.corpus
    places = sorted(corpus.places(corpus.text_columns) + corpus.keys_beside_messages)
    if corpus.records:
        places.append(f"records: {corpus.records}")
    if source.max_rows:
        places.append(f"max_rows: {source.max_rows}")
    path = home / f"{_key(source.config, split, places)}.parquet"
    if not path.is_file():
        with lock(home):
            if not path.is_file():
                _fetch(source, split, folder if local else None, path)
    labels = {LABELS: names_file} if (names_file := path.with_suffix(".json")).is_file() else {}
    return Located({"data": path} | labels, None if local else (home / "revision").read_text())


def _key(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]


def _state(folder: str, cache: Path) -> list[tuple[str, str]]:
    ours = str(cache.absolute()) + os.sep
    stats = ((x, Path(x).stat()) for x in sorted(paths.below(folder)) if not x.startswith(ours))
    return [(x, stamp(stat)) for x, stat in stats]


def _fetch(source: HubDataset, split: str, folder: str | None, path: Path) -> None:
    try:
        import datasets  # noqa: F401
    except ImportError:
        raise InputError(
            "`format: huggingface` needs the datasets library: pip install datasets"
        ) from None
    try:
        revision = None if folder else _pin(source, path.parent / "revision")
        data = _load(source, split.partition("[")[0], folder, revision, path.parent / "library")
        data = _sliced(data, split) if "[" in split else data
        if labels := _labels(source.corpus, data.features or {}):
            replace_text(path.with_suffix(".json"), json.dumps(labels))
        with replacing(path) as scratch:
            batches = data.with_format("arrow").iter(_BATCH_ROWS)
            _save(_first(batches, source.max_rows), source, split, scratch)
    except InputError:
        raise
    except Exception as error:  # the library, the network and each file format have their own
        cure = "A gated or private one needs `hf auth login`."
        if folder:
            cure = "`format: csv`, `jsonl` and `parquet` read its files, and name a faulty line."
        raise InputError(
            f"Cannot load the split {split!r} of the data set {folder or source.name}: "
            f"{' '.join(str(error).split()).rstrip('.')}. "
            f"Check the corpus's `name`, `config`, `revision` and `splits`. {cure}"
        ) from None


def _pin(source: HubDataset, note: Path) -> str:
    """The commit that `revision` meant when it was first asked for, so that all splits share it."""
    if not note.is_file():
        from huggingface_hub import HfApi

        replace_text(note, str(HfApi().dataset_info(source.name, revision=source.revision).sha))
    return note.read_text()


def _load(
    source: HubDataset, split: str, folder: str | None, revision: str | None, scratch: Path
) -> Any:
    import datasets

    if folder and Path(folder, "dataset_dict.json").is_file():  # from `save_to_disk`
        splits = datasets.load_from_disk(folder)
        if split not in splits:
            raise ValueError(f"its splits are {', '.join(splits)}")
        return splits[split]
    if folder and Path(folder, "state.json").is_file():  # one split, likewise
        return datasets.load_from_disk(folder)
    builder = datasets.load_dataset_builder(
        folder or source.name, source.config, revision=revision, cache_dir=str(scratch)
    )
    if builder.name == "csv":
        _take_cells_as_spelt(builder, split)
    # Streamed, so that other splits are not fetched and no second copy is kept.
    return builder.as_streaming_dataset(split=split)


def _take_cells_as_spelt(builder: Any, split: str) -> None:
    """Left to guess, the library takes a CSV's text `None` for a null, and `007` for 7."""
    import datasets

    declared, text = builder.info.features or {}, datasets.Value("string")
    header: dict[str, Any] = next(iter(builder.as_streaming_dataset(split=split)), {})
    typed = [name for name, kind in declared.items() if kind != text]
    builder.config.converters = {name: str for name in header if name not in typed}
    builder.config.keep_default_na = False
    builder.config.na_values = dict.fromkeys(typed, _NO_NUMBER)


def _labels(corpus: RecordFormat, features: Mapping[str, Any]) -> dict[str, list[str]]:
    """The names of each wanted `ClassLabel`, by its place."""
    every, wanted = flattened(features), sorted(corpus.places(corpus.text_columns))
    return {x: names for x in wanted if (names := getattr(every.get(x), "names", None))}


def _sliced(data: Any, split: str) -> Any:
    """A stream does not know its length. Only a share, or a count from the end, needs it."""
    import datasets

    name, _, bounds = split.partition("[")
    if isinstance(data, datasets.Dataset):
        rows = len(data)
    elif "%" in bounds or "-" in bounds:
        rows = sum(map(len, data.with_format("arrow").iter(_BATCH_ROWS)))
    else:
        rows = 2**62
    (wanted,) = datasets.ReadInstruction.from_spec(split).to_absolute({name: rows})
    return data.take(wanted.to).skip(wanted.from_)


def _first(batches: Iterator[Any], rows: int | None) -> Iterator[Any]:
    """Yield the batches that hold the first `rows` rows, and ask for no other."""
    for batch in batches:
        yield batch
        if rows is not None and (rows := rows - len(batch)) <= 0:
            return


def _save(batches: Iterator[Any], source: HubDataset, split: str, path: Path) -> None:
    """Only the wanted columns, in row groups that depend on nothing but the rows."""
    import pyarrow as pa
    import pyarrow.parquet as pq
    from tqdm import tqdm

    from corpusmill.readers.parquet_rows import find_columns

    corpus, where = source.corpus, f"The data set {source.name}"
    first = next(batches, None)
    if first is None:
        raise InputError(f"{where} has no rows in its split {split!r}. Correct `splits`.")
    places = find_columns(corpus, corpus.text_columns, first.schema, where).starting_at_table()
    names = first.schema.names
    if all(place.steps for place in places):
        names = sorted({place.steps[0] for place in places})
    schema = first.select(names).schema.remove_metadata()
    held, size = [], 0
    with (
        pq.ParquetWriter(path, schema, compression="zstd", write_statistics=False) as writer,
        tqdm(desc=f"{source.name} {split}", unit=" rows", delay=1) as progress,
    ):
        for batch in chain([first], batches):
            held.append(batch.select(names).cast(schema))
            size += held[-1].nbytes
            progress.update(len(batch))
            if size >= _GROUP_BYTES:
                writer.write_table(pa.concat_tables(held).combine_chunks())
                held, size = [], 0
        if held:
            writer.write_table(pa.concat_tables(held).combine_chunks())
