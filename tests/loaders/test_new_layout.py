"""The layout that docs/architecture.md sketches works as that page says."""

import re
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from loaders.packed_loader import PackedOptions
from loaders.plans.keys import permute
from loaders.plans.layout import Arrangement, Layout
from loaders.plans.runs import expand
from loaders.plans.spans import Spans
from loaders.runtime.loader import Loader
from tests.loaders.making import TEXT, counting
from tests.loaders.running import run

PAGE = Path(__file__).parents[2] / "docs" / "architecture.md"


def sketched_layout():
    imported = dataclass, permute, expand, Arrangement, Layout, Spans
    names = {"np": np, "__name__": __name__} | {item.__name__: item for item in imported}
    exec(re.search(r"```py\n(@dataclass.*?)```", PAGE.read_text(), re.DOTALL)[1], names)
    return names["Couples"]


class CoupleOptions(PackedOptions):
    def batching(self, split, role):
        fitted = super().batching(split, role)
        layout = sketched_layout()(extent=fitted.layout.extent, shuffle=self.shuffle)
        return replace(fitted, layout=layout)


def test_the_sketched_layout_gives_each_token_once_across_ranks_and_changes():
    lengths, batches, state = [3, 5, 1, 4, 2] * 9, [], None
    for ranks, size, seq_len, steps in (2, 2, 16, 2), (1, 3, 16, 2), (3, 2, 20, None):
        options = CoupleOptions(batch_size=size, seq_len=seq_len, cut=False)
        make = partial(Loader, counting(lengths), options, with_index=True)
        more, state = run(make, ranks, state, steps)
        batches += more
    rows = [row[row >= TEXT].tolist() for b in batches for row in b["input_ids"][b["index"] >= 0]]
    assert len(rows) == 23
    assert sorted(id for row in rows for id in row) == list(range(TEXT, TEXT + sum(lengths)))
