"""Texts, conversations and pairs whose ids name their places, and what a model should get."""

from itertools import count, islice

import numpy as np
from hypothesis import strategies as st

from loaders.plans.spans import TO_THE_END
from tests.loaders.making import BOS, EOS, TEXT, split_of

KINDS = ("text", "chat", "pair")
LENGTHS = st.lists(st.integers(0, 9) | st.integers(0, 70), min_size=1, max_size=40)


def causal_split(kind, lengths, bos=False, **options):
    """The split, and each row's ids and labels. No id of text comes twice."""
    fresh, rng = count(TEXT), np.random.default_rng(len(lengths))
    first, columns, wanted = [BOS] * bos, {}, []
    for length in lengths:
        ids = list(islice(fresh, length + (kind == "chat")))
        if kind == "text":
            row, whole = {"text": ids}, [*first, *ids, EOS]
            learnt = range(len(whole))
        elif kind == "chat":
            edges = np.sort(rng.permutation(len(ids) + 1)[: min(length, 5) // 2 * 2]).tolist()
            row, whole = {"text": ids, "loss": edges}, ids
            learnt = [at for span in np.reshape(edges, (-1, 2)) for at in range(*span)]
        else:
            source = list(islice(fresh, rng.integers(4))) if rng.random() < 0.5 else None
            common = int(rng.integers(length + 1))
            prompt = ids[:common] + list(islice(fresh, rng.integers(2)))
            read = first + ([] if source is None else [*source, EOS])
            row, whole = {"source": source, "target": ids, "prompt": prompt}, [*read, *ids, EOS]
            learnt = range(len(read) + common, len(whole))
        for name, value in row.items():
            columns.setdefault(name, []).append(value)
        wanted.append((whole, [id if at in learnt else -100 for at, id in enumerate(whole)]))
    return split_of(**columns, **options), wanted


def planned(loader):
    """By batch of epoch 0, without building it: its rows' label counts, and its contents."""
    plan, builder = loader._run.plan(0), loader._setup.readers[0].builder
    for batch in range(len(plan)):
        units = plan.units(np.array([batch]), (np.array([0]), np.array([TO_THE_END])))
        rows, _ = plan.schedule.sources[0].batch_rows(units.numbers, units.limits)
        labels = np.add.reduceat(builder.label_counts(rows), rows.spans.edges[:-1])
        within, order = builder.contents(rows)
        yield labels, (within, rows.spans.rows[order])
