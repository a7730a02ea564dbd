"""The loaders' random runs, on views whose transforms come, change and go at each resume.

The transforms keep each word that a model learns, so the oracle of those runs still holds.
"""

import pytest

from loaders import PairLoader
from loaders.transforms import TextInfilling, Typos
from tests.building import slow
from tests.loaders import test_runs
from tests.loaders.test_runs import KINDS, LENGTHS, budget, check_run, data_of

splits = test_runs.splits


def steps_for(name, rng):
    if name == "infilling":
        return [TextInfilling(rng.choice([0.2, 0.5]))]
    return rng.choice([[], *([Typos(share, {"random_space": 1})] for share in (0.3, 1))])


RUNS = [
    ("infilling", "split"),
    *(slow("infilling", shape) for shape in ("mix", "split to mix")),
    *(slow("pairs", shape) for shape in ("split", "mix", "sampled")),
    slow("causal pairs", "split to mix"),
]


@pytest.mark.parametrize(("name", "shape"), RUNS)
@pytest.mark.filterwarnings("ignore:.*(over max_tokens|are skipped|drops out)")
def test_no_word_comes_again_before_the_others_and_the_budget_holds(
    splits, name, shape, monkeypatch
):
    def transformed(rng, shape, split, has_begun):
        return data_of(rng, shape, split.transform(*steps_for(name, rng)), has_begun)

    infilling = PairLoader, False, lambda rng: budget(rng) | {"max_len": rng.choice(LENGTHS)}
    monkeypatch.setitem(KINDS, "infilling", infilling)
    monkeypatch.setattr(test_runs, "data_of", transformed)
    monkeypatch.setattr("loaders.runtime.rank_epoch._CHUNK_BYTES", 20_000)
    check_run(splits, name, shape, 0, has_twin=True)
