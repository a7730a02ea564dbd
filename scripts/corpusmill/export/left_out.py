"""What an artifact holds that a file of ids has no place for."""

from corpusmill.store.record import Record
from loaders.format.columns import MISSING
from loaders.format.segments import open_rows


def left_out(record: Record) -> list[str]:
    manifest, schema = record.manifest, record.manifest.row_schema
    splits = [open_rows(record.folder, manifest, name) for name in manifest.splits]
    lengths = (
        (side, rows.classes[:, 1 + n]) for rows in splits for n, side in enumerate(schema.sides)
    )
    stored = (name for rows in splits for name in rows.ids)
    # Without a hook, a column that is no side holds only tags, which start its side too.
    lost = [f"{name}s" for name in stored if manifest.hook and name not in schema.sides]
    lost += [f"the field {name}" for name in schema.of_kind("field")]
    lost += ["the loss spans"] * schema.is_chat
    notes = [
        f"Where the hook returned no {name}, the {name} is EOS alone."
        for name in dict.fromkeys(side for side, own in lengths if (own == MISSING).any())
    ]
    if lost:
        what = ", ".join(dict.fromkeys(lost))
        notes.insert(0, f"This format has no place for {what}. --format parquet keeps them.")
    return notes
