"""Conversations of which the chat template leaves something out."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from corpusmill.config.reasons import LEFT_OUT
from corpusmill.formatting import counted
from corpusmill.inspection.rows import Doubt, InspectedRows
from corpusmill.shards.ids import IdsFile
from loaders.format.schema import LOSS


def left_out(every: Sequence[InspectedRows]) -> Iterator[Doubt]:
    """Refuse such rows, for a dataset that does not say what to do with them."""
    counts, example = Counter[str](), ""
    for rows in every:
        for number, shard in enumerate(rows.filtered()):
            if LEFT_OUT not in shard.verdicts.reasons:
                continue
            is_lost = shard.verdicts.codes == shard.verdicts.reasons.index(LEFT_OUT)
            for destination, ids in enumerate(rows.shards[number].files.ids):
                found = np.flatnonzero(is_lost & (shard.destination == destination))
                counts.update(IdsFile.read_left_out(ids[LOSS]).take(found).to_pylist())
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
