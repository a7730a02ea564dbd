"""What an artifact holds that a file of ids has no place for."""

from corpusmill.store.record import Record
from loaders.rows import PROMPT, open_rows


def losses(record: Record) -> list[str]:
    splits = [open_rows(record.folder, record.manifest, name) for name in record.manifest.splits]
    notes = []
    # Without a hook, a prompt is the target's tags, which start each target too.
    if record.manifest.hook and any(PROMPT in rows.ids for rows in splits):
        notes.append("This format has no place for prompts. --format parquet keeps them.")
    if any(rows.no_source is not None for rows in splits):
        notes.append("Where the hook returned no source, the source is EOS alone.")
    return notes
