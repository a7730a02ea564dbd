"""Conversations of which the chat template leaves something out."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow.compute as pc

from corpusmill.cleaning.verdicts import LEFT_OUT
from corpusmill.formatting import counted
from corpusmill.inspection.rows import Doubt, InspectedRows
from corpusmill.shards.ids import IdsFile


def left_out(every: Sequence[InspectedRows]) -> Iterator[Doubt]:
    """Refuse such rows, for a dataset that does not say what to do with them."""
    counts, example = Counter[str](), ""
    for rows in every:
        for number, shard in enumerate(rows.filtered()):
            is_lost = shard.verdicts.dropped_as(LEFT_OUT)
            if not is_lost.any():
                continue
            for destination, ids in enumerate(rows.shards[number].files.ids):
                found = np.flatnonzero(is_lost & (shard.destination == destination))
                by_side = (
                    IdsFile.read_left_out(ids[x]).take(found)
                    for x in rows.recipe.dataset.row_kind.of_kind("spans")
                )
                counts.update(pc.coalesce(*by_side).to_pylist())
                if len(found) and not example:
                    example = rows.place(number, int(found[0]))
    if counts:
        lost = ", ".join(f"{what} in {count:,}" for what, count in counts.most_common())
        yield Doubt(
            (LEFT_OUT,),
            f"the chat template leaves something out of {counted(counts.total(), 'row')} "
            f"({lost}), such as {example}. Name a template that writes it, with "
            "`chat: {template: FILE}`. Or set `chat: {left_out: drop}` to drop those rows, or "
            "`accept` to keep what is left.",
            is_refusal=True,
        )
