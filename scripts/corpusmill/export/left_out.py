"""What an artifact holds that a file of ids or of lines has no place for."""

import numpy as np

from corpusmill.export.indexed import runs_of
from corpusmill.store.record import Record
from loaders.errors import InputError
from loaders.format.columns import MISSING
from loaders.format.schema import PROMPT
from loaders.format.segments import open_rows


def check_all_is_learnt(record: Record, reader: str) -> None:
    """Refuse rows of which a model should learn only a part, as `reader` learns every token."""
    if record.manifest.row_schema.is_chat:
        rows, unlearnt = "conversations", "questions"
    elif _has_prompts(record):
        rows, unlearnt = "prompts", "prompts"
    else:
        return
    raise InputError(
        f"{record.title} has {rows}, and {reader}'s files cannot say which tokens are learnt, so "
        f"a model would train on the {unlearnt} too. Pass --all-tokens if that is meant. "
        "--format parquet keeps what tells them apart."
    )


def left_out(record: Record, no_text: str) -> list[str]:
    """Notes for the user. `no_text` is what the format writes for a side that has none."""
    manifest, schema = record.manifest, record.manifest.row_schema
    lost = [f"the field {name}" for name in schema.of_kind("field")]
    if schema.is_chat:
        lost.append("the loss spans")
    if _has_prompts(record):
        lost.append("the end of each prompt")
    notes = []
    if lost:
        notes.append(
            f"This format has no place for {', '.join(lost)}. --format parquet keeps them."
        )
    classes = [open_rows(record.folder, manifest, split).classes for split in manifest.splits]
    for number, side in enumerate(schema.sides):
        if any((table[:, 1 + number] == MISSING).any() for table in classes):
            notes.append(f"Where a row has no {side}, the {side} is {no_text}.")
    return notes


def _has_prompts(record: Record) -> bool:
    """Whether any prompt is more than the tags that start its target."""
    manifest = record.manifest
    for split in manifest.splits:
        rows = open_rows(record.folder, manifest, split)
        if PROMPT not in rows.ids:
            continue
        side = manifest.row_schema.side_number(PROMPT)
        for tags in {group.prefixes[side] for group in manifest.groups}:
            groups = {n for n, group in enumerate(manifest.groups) if group.prefixes[side] == tags}
            lengths = (np.diff(run.offsets) for run in runs_of(rows, PROMPT, groups))
            if any(run.max(initial=0) > len(tags) for run in lengths):
                return True
    return False
