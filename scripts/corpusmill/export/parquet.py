"""A folder that `datasets.load_dataset` opens, with the columns of `Split.to_arrow`."""

import json
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from corpusmill.export.tables import tables
from corpusmill.export.tokenizers import copy_tokenizers
from corpusmill.store.record import Record
from loaders.artifact import Artifact
from loaders.errors import InputError
from loaders.format.manifest import TOKENIZERS

if TYPE_CHECKING:
    import pyarrow as pa

    from loaders.split import Split

FILE_GROUPS = 64


def write_parquet(record: Record, out: Path) -> list[str]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    names, artifact = _split_names(list(record.manifest.splits)), Artifact(record.folder)
    # `datasets` wants one schema for all splits, and a hook may give prompts to only some.
    schema = pa.unify_schemas([split[:1].to_arrow().schema for split in artifact.values()])
    schema = _for_pandas(schema, record)
    decoded = record.manifest.has_unhooked_text
    for split, name in names.items():
        (out / "data" / name).mkdir(parents=True)
        numbered = enumerate(_tables(artifact[split], schema, decoded))
        for number, groups in groupby(numbered, lambda item: item[0] // FILE_GROUPS):
            path = out / "data" / name / f"{number:05}.parquet"
            with path.open("wb") as file, pq.ParquetWriter(file, schema, compression="zstd") as to:
                for _, table in groups:
                    to.write_table(table)
    copy_tokenizers(record, out)
    (out / "README.md").write_text(_card(record, list(names.values())), "utf-8")
    renamed = [(split, name) for split, name in names.items() if split != name]
    notes = [f"The split {split} is named {name}, as `datasets` needs." for split, name in renamed]
    if decoded:
        notes.append("The text is decoded from the ids, as the artifact has only the raw text.")
    return notes


def _for_pandas(schema: "pa.Schema", record: Record) -> "pa.Schema":
    """Without this note it reads integers with nulls as floats, which round a long id."""
    import pandas
    import pyarrow as pa

    fields = record.manifest.row_schema.of_kind("field").values()
    integers = {spec.name: pandas.array([], "Int64") for spec in fields if spec.type == "integer"}
    noted = pa.Schema.from_pandas(pandas.DataFrame(integers), preserve_index=False)
    return schema.with_metadata(noted.metadata) if integers else schema


def _tables(split: "Split", schema: "pa.Schema", decoded: bool) -> Iterator["pa.Table"]:
    import pyarrow as pa

    for table in tables(split, decoded):
        yield pa.concat_tables([schema.empty_table(), table], promote_options="default")


def _split_names(splits: list[str]) -> dict[str, str]:
    """`datasets` allows only letters, digits and _ in a split's name, and reserves `all`."""
    names = {split: "all_" if split == "all" else re.sub(r"\W", "_", split) for split in splits}
    for split, name in names.items():
        if list(names.values()).count(name) > 1 and split != name:
            raise InputError(f"`datasets` would know two splits as {name}. Rename {split}.")
    return names


def _card(record: Record, splits: list[str]) -> str:
    """The data set card, whose header names the splits. JSON is YAML, with every name quoted."""
    files = [{"split": split, "path": f"data/{split}/*.parquet"} for split in splits]
    configs = json.dumps([{"config_name": "default", "data_files": files}], ensure_ascii=False)
    lines = [
        f"- `{column}`: `{TOKENIZERS}/{folder}`, with EOS id {record.tokenizer(column).eos_id}"
        for column, folder in record.manifest.tokenizers.items()
    ]
    return (
        f"---\nconfigs: {configs}\n---\n\n# {record.title}\n\n"
        "Exported by corpusmill. Rows hold no BOS or EOS. Each column's ids are those of the "
        "`dict.txt` in its tokenizer's folder, whose first line is id 4:\n\n"
        + "\n".join(lines)
        + "\n"
    )
