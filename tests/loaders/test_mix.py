"""Several splits as one. test_changes.py has what a resume may change."""

import json
import pickle
import tracemalloc
import warnings
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
import pytest

from loaders import CausalLoader, InputError, MaskedLoader, Mix, PackedLoader, PairLoader
from loaders.dictionary import Dictionary
from loaders.plans import interleaving
from loaders.tokenizer import DICTIONARY
from tests.loaders.making import EOS, ROLES, pairs, plain, split_of, texts, tokenizer
from tests.loaders.running import ROW_KINDS, TOKEN_KINDS, real_tokens, rows_by_source, run

pytestmark = pytest.mark.filterwarnings("ignore:.*(over max_tokens|too short)")

WEIGHTS = {"long": 0.55, "short": 0.35, "few": 0.1}
SHARES = np.array(list(WEIGHTS.values()))
# By name: the loader, whether it reads pairs, and its options.
KINDS = {name: (kind, x, options(4)) for name, (kind, x, options) in ROW_KINDS.items()} | {
    name: (kind, False, {"batch_size": 4, **length(5)})
    for name, (kind, length) in TOKEN_KINDS.items()
}


def unlike(has_pairs=False):
    """Sources whose rows differ much in number and in length."""
    make = pairs if has_pairs else texts
    return {"long": make(700, 60), "short": make(900, 12, seed=1), "few": make(23, 30, seed=2)}


def tens(rows, id):
    """With its EOS, a document is ten tokens."""
    return split_of(text=[[id] * 9] * rows, version=str(id))


def sources_of(batches):
    return np.concatenate([batch["source_index"].numpy() for batch in batches])


def packed(mix, **options):
    usual = {"batch_size": 5, "seq_len": 10, "bos": False, "with_index": True}
    return PackedLoader(mix, **usual | options)


@pytest.mark.parametrize("name", ["packed", "isolated", "windows"])
def test_rows_of_one_shape_are_always_within_one_row_of_their_share(name):
    kind, _, options = KINDS[name]
    mix = Mix(unlike(), WEIGHTS, tokens=12_345)  # so it holds across the mix's epochs too
    batches, state = run(partial(kind, mix, with_index=True, **options), 2, steps=700)
    had = (sources_of(batches)[:, None] == range(3)).cumsum(axis=0)
    assert np.abs(had - np.arange(1, len(had) + 1)[:, None] * SHARES).max() <= 1
    assert state["epoch"] == 2 and len(set(sources_of(batches[:1]))) > 1


@pytest.mark.parametrize("name", ["tokens", "bucket", "causal pairs", "whole", "chunks"])
def test_other_shares_of_real_tokens_are_within_a_point_over_any_thousand_batches(name):
    kind, has_pairs, options = KINDS[name]
    mix = Mix(unlike(has_pairs), WEIGHTS, tokens=10**9)
    tokens = []
    for batch in islice(kind(mix, with_index=True, **options), 1500):
        real = (batch["labels"] >= 0).sum(1) if name == "whole" else real_tokens(batch)
        tokens.append(np.bincount(batch["source_index"], real, 3))
        assert "max_tokens" not in options or np.count_nonzero(tokens[-1]) == 1
    sums = np.cumsum(tokens, axis=0)
    stretches = sums[1000:] - sums[:-1000]
    assert np.abs(stretches / stretches.sum(axis=1, keepdims=True) - SHARES).max() < 0.01


@pytest.mark.parametrize("options", [{"batch_size": 8, "bucket": True}, {"max_tokens": 2048}])
def test_very_uneven_rows_move_a_share_by_no_more_than_the_largest_batch(options):
    lengths = np.random.default_rng(0).lognormal([[4], [3]], 1.5, (2, 6000)).clip(1, 4000)
    a, b = (split_of(text=[np.full(n, 7) for n in own]) for own in lengths.astype(int))
    mix = Mix({"a": a, "b": b}, {"a": 1, "b": 1}, tokens=10**9)
    batches = islice(CausalLoader(mix, with_index=True, **options), 1500)
    tokens = np.array([np.bincount(x["source_index"], real_tokens(x), 2) for x in batches])
    sums = tokens.cumsum(axis=0)
    stretches = sums[1000:] - sums[:-1000]
    totals = stretches.sum(axis=1)
    bound = tokens.max() / totals.mean() if "bucket" in options else 0.01
    assert np.abs(stretches[:, 0] / totals - 0.5).max() < bound


@pytest.mark.parametrize("name", ["tokens", "pairs", "masked rows"])
def test_by_default_an_epoch_has_each_row_once_and_as_its_own_loader_gives_it(name):
    kind, has_pairs, options = ROW_KINDS[name]
    sources = {x: split[:90] for x, split in unlike(has_pairs).items()}
    options = options(4) | ({"mask_probability": 0} if kind is MaskedLoader else {})

    def rows(data, source=None):
        for batch in kind(data, with_index=True, **options):
            own = plain(batch)
            matrices = [x for x in own if getattr(batch[x], "ndim", 0) == 2]
            pads = {x: {"attention_mask": 0, "labels": -100}.get(x, ROLES.pad) for x in matrices}
            for n, index in enumerate(own["index"]):
                ids = [[id for id in own[x][n] if id != pad] for x, pad in pads.items()]
                yield own["source_index"][n] if source is None else source, index, ids

    alone = [row for n, split in enumerate(sources.values()) for row in rows(split, n)]
    assert sorted(rows(Mix(sources))) == sorted(alone)


def test_a_schedule_changes_the_shares_at_its_counts_of_tokens():
    sources = {"a": tens(30, 7), "b": tens(30, 8), "c": tens(30, 9)}
    schedule = {2000: {"b": 1, "c": 3}, 1e3: {"a": 1, "b": 1}}
    batches, _ = run(partial(packed, Mix(sources, {"a": 1}, schedule=schedule)), steps=60)
    stages = sources_of(batches).reshape(3, 100)
    counts = [np.bincount(stage, minlength=3).tolist() for stage in stages]
    assert counts == [[100, 0, 0], [50, 50, 0], [0, 25, 75]]
    assert all(b["input_ids"][:, 0].equal(b["source_index"] + 7) for b in batches)


def test_a_schedule_is_a_curriculum_for_translation():
    split = pairs([600, 0, 500], 20)
    sources = {"clean": split.select(corpus="news"), "back": split.select(corpus="web")}
    mix = Mix(sources, {"clean": 1}, schedule={9000: {"back": 1}}, tokens=20_000)
    batches = list(PairLoader(mix, max_tokens=100, with_index=True))
    order = sources_of(batches)
    tokens = np.bincount(order, np.concatenate(list(map(real_tokens, batches))))
    assert (np.diff(order) >= 0).all() and tokens == pytest.approx([9000, 11_000], rel=0.03)


def test_a_source_drops_out_at_its_max_epochs_with_one_warning():
    sources = {"a": tens(500, 7), "b": tens(20, 8), "c": tens(500, 9)}
    mix = Mix(sources, {"a": 1, "b": 2, "c": 1}, max_epochs={"b": 2.5}, tokens=800)
    batches = packed(mix).forever()
    early = list(islice(batches, 19))  # no warning, though later batches are built already
    with pytest.warns(UserWarning, match="'b' has had its max_epochs=2.5 after 990 tok") as caught:
        order = sources_of(early + list(islice(batches, 61)))
    assert len(caught) == 1
    assert (order[:100] == 1).sum() == (order == 1).sum() == 50
    assert np.bincount(order) == pytest.approx([175, 50, 175], abs=1)


@pytest.mark.parametrize("ranks", [1, 3])
def test_a_mix_ends_when_all_its_sources_have_dropped_out(ranks):
    mix = Mix({"a": texts(40), "b": texts(9)}, max_epochs={"a": 1, "b": 3}, tokens=300)
    with pytest.warns(UserWarning, match="drops out"):
        batches, _ = run(partial(CausalLoader, mix, batch_size=4, with_index=True), ranks, None, 99)
    a, b = rows_by_source(batches, 2)
    assert sorted(a) == [*range(40)] and sorted(b) == sorted([*range(9)] * 3)


def test_a_stage_whose_sources_have_all_dropped_out_gives_way_to_the_next():
    sources = {"a": tens(20, 7), "b": tens(30, 8), "c": tens(30, 9)}
    schedule = {2000: {"b": 1}, 3000: {"c": 1}}
    mix = Mix(sources, {"a": 1}, schedule=schedule, max_epochs={"a": 1}, tokens=500)
    with pytest.warns(UserWarning, match="drops out"):
        order = sources_of(islice(packed(mix).forever(), 70))
    assert order.tolist() == [0] * 20 + [1] * 280 + [2] * 50
    assert "From 180 to 3,000 tokens" in str(mix)


def test_printing_shows_each_sources_tokens_share_and_epochs_by_stage():
    sources = {"web": split_of(text=[[7] * 100] * 80), "code": split_of(text=[[8] * 100] * 10)}
    schedule = {4000: {"web": 1, "code": 1}}
    mix = Mix(
        sources, {"web": 3, "code": 1}, schedule=schedule, max_epochs={"code": 2}, tokens=10_000
    )
    assert [" ".join(line.split()) for line in str(mix).splitlines()] == [
        "Mix of 2 sources, 10,000 tokens in an epoch",
        "From 0 to 4,000 tokens:",
        "source has gives share epochs by then",
        "web 8,000 3,000 75.0% 0.38",
        "code 1,000 1,000 25.0% 1.00",
        "From 4,000 to 6,000 tokens:",
        "source has gives share epochs by then",
        "web 8,000 1,000 50.0% 0.50",
        "code 1,000 1,000 50.0% 2.00, its max_epochs",
        "From 6,000 to 10,000 tokens:",
        "source has gives share epochs by then",
        "web 8,000 4,000 100.0% 1.00",
        "code 1,000 0 0.0% 2.00",
    ]
    with pytest.warns(UserWarning, match="drops out"):  # and a loader does as it says, with EOS
        order = sources_of(packed(mix, seq_len=101))
    assert np.bincount(order).tolist() == [79, 20]
    assert "Then it ends" in str(Mix(sources, max_epochs={"web": 1, "code": 1}, tokens=10**4))


def with_another_word():
    own = tokenizer.__wrapped__()
    words = [f"w{id}" if id != 17 else "other" for id in range(1000)]
    Dictionary(words, special_ids=ROLES).save(own.path / DICTIONARY)
    return own


@pytest.mark.parametrize(
    ("other", "named"),
    [
        (lambda: tokenizer(size=2000), "one has 1,000 ids and the other 2,000"),
        (lambda: tokenizer(replace(ROLES, eos=0, bos=EOS)), "bos_id is 0 in one and 2"),
        (with_another_word, "id 17 is 'w17' in one and 'other' in the other"),
    ],
)
@pytest.mark.parametrize("make", [texts, pairs])
def test_another_vocabulary_is_refused_by_its_difference(other, named, make):
    with pytest.raises(InputError, match=f"'a' and 'b' do not share a vocabulary.*{named}"):
        Mix({"a": texts(5), "b": make(5, vocabulary=other())})


def test_artifacts_with_equal_vocabularies_mix_whatever_their_layout_and_columns():
    sources = {"a": texts(50), "b": pairs(50, vocabulary=tokenizer.__wrapped__(), version="v2")}
    batches = list(CausalLoader(Mix(sources), batch_size=8, with_index=True))
    assert list(map(sorted, rows_by_source(batches, 2))) == [[*range(50)]] * 2
    with pytest.raises(InputError, match="Source 'b': MaskedLoader"):
        MaskedLoader(Mix(sources), batch_size=8)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"sources": [texts(3)]}, "takes splits by name"),
        ({"sources": {"a": "store/mt"}}, "Source 'a' is 'store/mt'. Give a split"),
        ({"weights": [1, 2]}, "give a dict by source"),
        ({"weights": {"a": 1, "c": 1}}, "names 'c', which is no source. Choose from: 'a', 'b'"),
        ({"weights": {"a": 1}}, "'b' has no weight"),
        ({"weights": {"a": 1, "b": -1}}, r"weights\['b'\]=-1"),
        ({"weights": {"a": 1, "b": float("nan")}}, r"weights\['b'\]=nan"),
        ({"weights": {"a": 0, "b": 0}}, "no source a weight above 0"),
        ({"sources": {"a": texts(0), "b": texts(3)}, "weights": {"a": 1}}, "'a', which has no"),
        ({"sources": {"a": texts(3)[:0]}}, "No source has a row"),
        ({"schedule": {0.9: {"a": 1}}}, "A key of schedule=0.9"),
        ({"schedule": {9: {"c": 1}}}, r"schedule\[9\] names 'c'"),
        ({"max_epochs": 4}, "max_epochs=4: give a dict"),
        ({"tokens": 10.5}, "a whole number"),
        ({"unit": "bytes"}, "unit='bytes'"),
        ({"temperature": 0}, "temperature=0"),
        ({"temperature": 2, "weights": {"a": 1, "b": 1}}, "only one of them"),
    ],
)
def test_a_bad_argument_is_named(arguments, named):
    with pytest.raises(InputError, match=named):
        Mix(**{"sources": {"a": texts(3), "b": texts(3)}} | arguments)


def test_a_loader_refuses_sampling_of_its_own_and_a_source_that_gives_nothing():
    for sampling in {"temperature": 5}, {"weights": {"news": 2}}:
        with pytest.raises(InputError, match="neither temperature nor weights"):
            PairLoader(Mix({"a": pairs(9)}), batch_size=2, **sampling)
    with pytest.raises(InputError, match="'b' has a weight, but gives nothing"):
        packed(Mix({"a": tens(9, 7), "b": tens(1, 8)}, {"a": 1, "b": 1}), seq_len=20)


@pytest.mark.parametrize("name", ["tokens", "mixed", "packed", "chunks"])
def test_ranks_workers_copies_and_resumes_give_one_sequence_in_segments(numbered_corpora, name):
    kind, has_pairs, options = KINDS[name]
    sources = {
        "cut": numbered_corpora[has_pairs, True]["train"].select(corpus=["deu", "ces"]),
        "whole": numbered_corpora[has_pairs, False]["train"].select(corpus="ces")[:40],
    }
    mix = Mix(sources, {"cut": 2, "whole": 1}, schedule={400: {"cut": 1, "whole": 4}}, tokens=5000)
    make = partial(kind, mix, window_mb=0.02, with_index=True, with_fields=["n"], **options)
    alone = list(map(plain, run(make, steps=32)[0]))
    first, state = run(make, 3, steps=4)
    rest, _ = run(make, 2, state, 10, strict=True)
    assert list(map(plain, first + rest)) == alone
    loader = make(rank=1, world_size=2, num_workers=2 * (name in ("tokens", "packed", "chunks")))
    loader.load_state_dict(state)
    assert list(map(plain, islice(pickle.loads(pickle.dumps(loader)), 10))) == alone[13::2]


def test_a_batch_has_the_keys_of_a_splits_and_another_seed_gives_other_rows():
    make = partial(PackedLoader, batch_size=6, seq_len=16, isolate=True)
    batch, alone = make(Mix(unlike())).peek(), make(texts(30)).peek()
    assert list(batch) == list(alone)
    starts = np.flatnonzero(batch["position_ids"].ravel() == 0).tolist()
    assert batch["cu_seq_lens_q"].tolist() == [*starts, 96]
    assert batch["cu_seq_lens_q"].dtype == alone["cu_seq_lens_q"].dtype
    assert not make(Mix(unlike()), seed=1).peek()["input_ids"].equal(batch["input_ids"])


def test_a_mix_of_evaluation_splits_is_the_same_in_each_epoch():
    mix = Mix({"a": texts(30, name="valid"), "b": texts(9, name="valid")})
    loader = MaskedLoader(mix, batch_size=4, with_index=True)
    first = list(loader)
    assert rows_by_source(first, 2) == [[*range(30)], [*range(9)]]
    assert list(map(plain, loader)) == list(map(plain, first))


@pytest.mark.slow
def test_memory_and_work_to_start_and_resume_do_not_grow_with_tokens(monkeypatch):
    sources = dict.fromkeys(map(str, range(200)), texts(40))
    weights = {name: 1 / (1 + int(name)) for name in sources}
    turns, choose = [], interleaving._earliest_first
    monkeypatch.setattr(
        interleaving, "_earliest_first", lambda *own: turns.append(len(own[1])) or choose(*own)
    )

    def costs(tokens):
        """Of a start, a resume just before the end, and one there with another batch size."""
        mix = Mix(sources, weights, schedule={tokens // 2: weights | {"0": 0}}, tokens=tokens)
        make = partial(packed, mix, prefetch=0)
        turns.clear()
        tracemalloc.start()
        loader = make(batch_size=8)
        loader.peek()
        assert len(loader) == tokens // 80
        loader.load_state_dict(loader.state_dict() | {"batch": len(loader) - 2})
        state, last = loader.state_dict(), np.concatenate([b["input_ids"] for b in loader])
        loader = make(batch_size=16)
        loader.load_state_dict(state, strict=False)
        assert [batch["input_ids"].tolist() for batch in loader] == [last.tolist()]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return np.array([peak, sum(turns), len(json.dumps(state))])

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        small, large = costs(10**7), costs(10**13)
    assert (large < 1.5 * small).all() and large[0] < 10 * 2**20


@pytest.mark.parametrize(
    "options", [{}, {"bucket": True}, {"shuffle": False}, {"window_mb": 9, "shuffle": False}]
)
def test_shares_hold_while_a_source_has_rows_of_twice_its_mean(options):
    rows = [[7] * 3] * 4000 + [[7] * 28] * 2000
    uneven = split_of(text=rows, groups=[0] * 4000 + [1] * 2000)
    mix = Mix({"uneven": uneven, "even": tens(500, 8)}, {"uneven": 1, "even": 1}, tokens=10**9)
    loader = CausalLoader(mix, batch_size=3, with_index=True, **{"window_mb": 0.01} | options)
    tokens = [np.bincount(x["source_index"], real_tokens(x), 2) for x in islice(loader, 4500)]
    sums = np.cumsum(tokens, axis=0)
    stretches = sums[1000:] - sums[:-1000]
    assert np.abs(stretches[:, 0] / stretches.sum(axis=1) - 0.5).max() < 0.01


@pytest.mark.parametrize("unit", ["tokens", "labels", "rows"])
@pytest.mark.parametrize("size", [{"batch_size": 8}, {"max_tokens": 80}])
def test_shares_are_of_the_unit_and_a_temperature_takes_them_from_the_sizes(unit, size):
    sources = {
        "asks": split_of(source=[[7] * 9] * 400, target=[[8]] * 400),
        "tells": split_of(source=[[7]] * 100, target=[[8] * 3] * 100, version="v2"),
    }
    sizes = {"tokens": [4800, 600], "labels": [800, 400], "rows": [400, 100]}[unit]
    for shares, wanted in (
        ({"temperature": 2}, np.sqrt(sizes)),
        ({"weights": {"asks": 1, "tells": 3}}, [1, 3]),
    ):
        mix, had = Mix(sources, unit=unit, tokens=10**9, **shares), np.zeros(2)
        for batch in islice(PairLoader(mix, with_index=True, **size), 200):
            counted = {"tokens": real_tokens(batch), "labels": batch["target_len"], "rows": None}
            had += np.bincount(batch["source_index"], counted[unit], 2)
        assert had / had.sum() == pytest.approx(wanted / np.sum(wanted), abs=0.01)
        assert "asks" in str(mix)


def test_weights_are_refused_in_an_evaluation_unless_it_is_a_sample():
    sources = {"a": texts(30, name="valid"), "b": texts(9, name="valid")}
    with pytest.raises(InputError, match=r"weights would score some rows several.*give `tokens`"):
        MaskedLoader(Mix(sources, {"a": 1, "b": 1}), batch_size=4)
    loader = MaskedLoader(Mix(sources, {"a": 1, "b": 1}, tokens=900), batch_size=4)
    assert list(map(plain, loader)) == list(map(plain, loader)) != []
