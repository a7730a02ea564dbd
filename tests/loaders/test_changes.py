"""Resuming under other options, with load_state_dict(strict=False). test_runs.py has chains."""

import pickle
import random
import re
import tracemalloc
import warnings
from functools import partial

import numpy as np
import pytest

from loaders import InputError, MaskedLoader, Mix, PackedLoader, PairLoader, WindowLoader, load
from loaders.plans import stream
from loaders.plans.windows import Window
from tests.jobs.staged_run import room_taken
from tests.loaders.making import TEXT, indexes, pairs, plain, split_of, texts
from tests.loaders.running import ROW_KINDS, TOKEN_KINDS, learnt, places, rows_by_source, run
from tests.loaders.test_mix import KINDS
from tests.segmented import corpora

pytestmark = pytest.mark.filterwarnings("ignore:.*(over max_tokens|no label|are skipped|drops)")


def budget(rng, name, may_switch=True):
    """Options of that kind of loader, now and then with another way of making batches."""
    kind, has_pairs, options = ROW_KINDS[name]
    if may_switch and rng.random() < 0.3:
        options = rng.choice([x[2] for x in ROW_KINDS.values() if x[:2] == (kind, has_pairs)])
    common = {"accumulate": rng.choice([None, 1, 3]), "with_index": True, "window_mb": 0.02}
    return options(rng.randint(1, 9)) | common


def counts(rows, size):
    rows = np.asarray(rows, int)
    return np.bincount(rows[rows >= 0], minlength=size)


@pytest.mark.parametrize("is_mix", [False, True])
@pytest.mark.parametrize("new", [100, 1000])
def test_a_new_budget_fills_batches_at_once_as_a_new_run_does(is_mix, new):
    split = pairs(8000, 30)
    split = Mix({"a": split[:5000], "b": split[5000:]}) if is_mix else split
    _, state = run(partial(PairLoader, split, max_tokens=300), steps=150)
    resumed, fresh = (
        np.mean(
            [max(b["source_len"].sum(), b["target_len"].sum()) for b in run(make, 1, own, 40)[0]]
        )
        for make in [partial(PairLoader, split, max_tokens=new)]
        for own in (state, None)
    )
    assert resumed == pytest.approx(fresh, rel=0.15)


def test_a_source_that_is_past_its_new_max_epochs_drops_out_with_a_warning():
    sources = {"a": texts(40), "b": texts(40, version="v2")}
    make = partial(MaskedLoader, batch_size=4, with_index=True)
    _, state = run(partial(make, Mix(sources, tokens=10**9)), steps=30)
    with pytest.warns(UserWarning, match="'a' has had its max_epochs=1 already") as caught:
        mix = Mix(sources, max_epochs={"a": 1, "b": 9}, tokens=10**9)
        batches, _ = run(partial(make, mix), 1, state, 5)
    assert len(caught) == 1 and list(map(len, rows_by_source(batches, 2))) == [0, 20]


def test_new_weights_hold_at_once_and_a_corpus_that_comes_back_goes_on():
    make = partial(PairLoader, pairs([400, 0, 400]), batch_size=10, with_index=True)
    first, state = run(make, steps=20)
    without, state = run(partial(make, weights={"web": 0}), 1, state, 15)
    only, state = run(partial(make, weights={"news": 0}), 1, state, 15)
    assert max(indexes(without)) < 400 <= min(indexes(only))
    rest, _ = run(partial(make, weights={"news": 0}), 1, state)
    web = counts(indexes(first + only + rest), 800)[400:]
    assert web.sum() > 400 and np.ptp(web) == 1


@pytest.mark.parametrize("budget", [{"batch_size": 10}, {"max_tokens": 100}])
@pytest.mark.parametrize("sampling", [{"weights": {"web": 0}}, {"temperature": 2}])
def test_when_sampling_ends_the_epoch_has_the_corpora_that_gave_no_row_yet(budget, sampling):
    make = partial(PairLoader, pairs([40, 20, 40, 20]), with_index=True, **budget)
    first, state = run(partial(make, **sampling), steps=1)
    rest, _ = run(make, 1, state)
    assert sorted(indexes(first + rest)) == list(range(120))


@pytest.mark.parametrize("budget", [{"batch_size": 10}, {"max_tokens": 100}])
def test_after_a_sampled_epoch_a_plain_one_has_each_row_once_and_the_counts_stay_level(budget):
    make = partial(PairLoader, pairs([100, 30, 50, 7]), with_index=True, **budget)
    seen, state = [], None
    for temperature in 5, 1, 1, 3, 1, 5, 2, 1:
        batches, state = run(partial(make, temperature=temperature), 1, state)
        assert temperature != 1 or sorted(indexes(batches)) == list(range(187))
        seen += indexes(batches)
        assert max(map(np.ptp, np.split(counts(seen, 187), [100, 130, 180]))) <= 1


@pytest.mark.filterwarnings("error")
def test_another_window_alone_skips_no_token_and_warns_of_none(numbered_corpora):
    split = numbered_corpora[False, True]["train"]
    make = partial(PackedLoader, split, batch_size=64, seq_len=97, with_index=True)
    first, state = run(make, steps=2)
    rest, _ = run(partial(make, window_mb=0.02), 1, state)
    assert len(indexes(first + rest)) == len(indexes(make()))


def test_assigning_to_an_argument_of_a_mix_is_refused():
    mix = Mix({"a": texts(9)})
    for name in "sources", "weights", "schedule", "max_epochs", "tokens", "temperature", "unit":
        with pytest.raises(InputError, match=f"`{name}`.*Make a new Mix"):
            setattr(mix, name, 1)


def skipped(caught):
    numbers = (re.match(r"([\d,]+) tokens that", str(warning.message)) for warning in caught)
    return sum(int(found[1].replace(",", "")) for found in numbers if found)


@pytest.mark.parametrize("name", ["packed", "windows", "chunks"])
def test_a_chain_of_lengths_repeats_no_token_and_counts_those_it_skips(name, monkeypatch):
    monkeypatch.setattr(stream, "_BLOCK", 2)  # several blocks
    rng, (kind, length) = random.Random(0), TOKEN_KINDS[name]
    split = places([rng.randrange(90) for _ in range(100)])
    size = TEXT + int(split.classes[:, 1] @ split.classes[:, -1])
    seen, state, told, width = np.zeros(size, int), None, 0, 8
    expected = counts(
        np.concatenate(list(map(learnt, kind(split, batch_size=9, with_index=True, **length(8))))),
        size,
    )
    for steps in [*(rng.randint(1, 6) for _ in range(7)), None]:
        options = {"batch_size": rng.randint(1, 6), "accumulate": rng.choice([None, 2])}
        make = partial(kind, split, with_index=True, **options, **length(width))
        ranks = rng.randint(1, 2)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            batches, state = run(make, ranks, state, steps)
        told += skipped(caught) // ranks
        seen += counts(np.concatenate(list(map(learnt, batches))), size)
        width = rng.choice([width, 4, 8, 11, 16])
    assert (state["epoch"], state["batch"], seen.max()) == (1, 0, 1)
    assert expected.sum() - seen.sum() <= told
    assert told == expected.sum() - seen.sum() if name == "windows" else told < 7 * 16
    assert name not in ("whole", "chunks", "causal chunks") or seen[TEXT:].min() == 1


def test_a_pair_that_was_begun_is_skipped_and_counted():
    make = partial(PackedLoader, pairs(60), batch_size=2, with_index=True)
    _, state = run(partial(make, seq_len=8, cut=True), steps=20)
    with pytest.warns(UserWarning, match=r"\d+ tokens that this epoch had still to give") as caught:
        rest, _ = run(partial(make, seq_len=32), 1, state)
    assert rest and len(caught) == 1


def test_another_batch_size_goes_on_with_the_very_rows_of_an_unbroken_mix():
    mix = Mix({"a": texts(300), "b": texts(90, seed=1)}, {"a": 0.61, "b": 0.39}, tokens=10**9)
    make, state, rows = partial(PackedLoader, mix, seq_len=16), None, []
    for size in 3, 7, 2, 28:
        batches, state = run(partial(make, batch_size=size), 1, state, 10)
        rows += [row for batch in batches for row in batch["input_ids"].tolist()]
    unbroken, _ = run(partial(make, batch_size=10), steps=40)
    assert rows == [row for batch in unbroken for row in batch["input_ids"].tolist()]


def test_a_renamed_source_goes_on_and_the_schedule_counts_from_the_runs_start():
    a, b = texts(300), texts(300, seed=1, version="v2")
    make = partial(PackedLoader, seq_len=10, with_index=True)
    first, state = run(partial(make, Mix({"a": a}), batch_size=10), steps=10)
    mix = Mix({"b": b, "old": a}, {"old": 1}, schedule={1500: {"b": 1}})
    later, _ = run(partial(make, mix, batch_size=5), 1, state, 20)
    assert [int(batch["source_index"][0]) for batch in later] == [1] * 10 + [0] * 10
    assert counts(indexes(first + later[:10]), 1).max() == 1


@pytest.mark.parametrize("seed", range(4))
def test_an_evaluation_mix_gives_each_row_once_in_the_epoch_of_a_change(seed):
    rng, state, seen = random.Random(seed), None, [[], []]
    mix = Mix({"a": texts(90, name="valid"), "b": texts(35, name="valid", version="v2")})
    for steps in 2, 1, None, None:
        make = partial(MaskedLoader, mix, **budget(rng, "masked"))
        batches, state = run(make, rng.randint(1, 2), state, steps)
        seen = [old + new for old, new in zip(seen, rows_by_source(batches, 2), strict=True)]
    assert [set(np.bincount(rows)) for rows in seen] == [{state["epoch"]}] * 2
    assert list(map(len, seen)) == [90 * state["epoch"], 35 * state["epoch"]]


def test_a_mix_that_ran_out_goes_on_with_epochs_of_the_new_length():
    a, make = texts(40), partial(MaskedLoader, batch_size=4, with_index=True)
    _, state = run(partial(make, Mix({"a": a}, max_epochs={"a": 1}, tokens=10**5)))
    batches, _ = run(partial(make, Mix({"a": a})), 1, state)
    assert sorted(indexes(batches)) == [*range(40)]


@pytest.mark.parametrize("is_mix", [False, True])
def test_a_new_source_with_rows_of_one_that_has_gone_is_warned_of(is_mix):
    split, make = pairs([40, 0, 40]), partial(PairLoader, batch_size=4)
    news, web = (split.select(corpus=name) for name in ("news", "web"))
    _, state = run(partial(make, Mix({"all": split}) if is_mix else split), steps=5)
    loader, old = make(Mix({"news": news})), "source 'all'" if is_mix else "the run's first split"
    with pytest.warns(UserWarning, match=f"'news' is new .* shares rows with {old}"):
        loader.load_state_dict(state, strict=False)
    with pytest.raises(InputError, match=f"from before {old}"):
        loader.trace(0)
    _, state = run(partial(make, Mix({"news": news})), steps=5)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        make(Mix({"web": web})).load_state_dict(state, strict=False)


@pytest.mark.parametrize("is_mix", [False, True])
def test_after_a_change_states_copies_workers_and_len_agree(is_mix):
    split = texts(200)
    make = partial(
        MaskedLoader, Mix({"a": split, "b": split[:50]}) if is_mix else split, max_len=12
    )
    _, state = run(partial(make, batch_size=7, chunk=True), steps=9)
    make = partial(make, max_tokens=90, chunk=True, max_len=20, with_index=True)
    loader = make(num_workers=2)
    loader.load_state_dict(state, strict=False)
    twin, steps, again = pickle.loads(pickle.dumps(loader)), len(loader), loader.state_dict()
    assert plain(loader.peek()) == plain(twin.peek())
    batches = list(map(plain, loader))
    assert len(batches) == steps - 9 and batches == list(
        map(plain, run(make, 1, again, strict=True)[0])
    )
    loader.set_epoch(0)  # it starts again from the change
    assert list(map(plain, loader)) == batches


def test_going_back_before_a_change_gives_a_new_loaders_batches():
    make = partial(PairLoader, pairs(30), with_index=True)
    _, state = run(partial(make, batch_size=4), steps=11)
    loader = make(batch_size=5)
    loader.load_state_dict(state, strict=False)
    loader.set_epoch(0)
    assert loader.state_dict() == make(batch_size=5).state_dict()
    assert indexes(loader) == indexes(make(batch_size=5))


def test_with_nothing_changed_it_is_a_strict_resume():
    make = partial(PairLoader, pairs(90), max_tokens=50)
    _, state = run(make, steps=3)
    assert run(make, 1, state, 0)[1] == state


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize(
    ("then", "now", "named"),
    [
        ("split", lambda: (texts(30, version="v2"), 0), "version was 'v1' and is 'v2'.*new source"),
        ("split", lambda: (texts(30), 1), "seed was 0 and is 1"),
        ("mix", lambda: (Mix({"a": texts(30)}), 1), "seed was 0 and is 1"),
        (
            "mix",
            lambda: (Mix({"a": texts(30, version="v2")}), 0),
            "source 'a', version was.*new source",
        ),
        ("mix", lambda: (Mix({"a": texts(30)[:9]}), 0), "source 'a', the view held other rows"),
        ("mix", lambda: (texts(30), 0), "make a Mix of that one"),
    ],
)
def test_other_data_or_another_seed_is_refused(then, now, named, strict):
    old = texts(30) if then == "split" else Mix({"a": texts(30)})
    make = partial(WindowLoader, batch_size=2, seq_len=4, tail="drop")
    state, (data, seed) = make(old).state_dict(), now()
    with pytest.raises(InputError, match=named):
        make(data, seed=seed).load_state_dict(state, strict)


def test_a_strict_refusal_names_the_change_and_the_way_on():
    make = partial(PackedLoader, batch_size=2, seq_len=4)
    state = make(Mix({"a": texts(30)}, {"a": 1})).state_dict()
    with pytest.raises(InputError, match=r"weights was \{'a': 1.0\} and is None.*strict=False"):
        make(Mix({"a": texts(30)})).load_state_dict(state)


@pytest.mark.parametrize("name", ["masked", "packed"])
def test_a_run_with_the_default_window_moves_to_a_stage_that_holds_little_of_it(
    name, build, tmp_path
):
    kind, has_pairs, options = KINDS[name]
    store = build(
        *corpora({"deu": 20_000}, 0.04, has_pairs, tokenizer={"type": "word", "min_count": 2})
    )
    options = options | {
        "max_tokens" if name == "masked" else "batch_size": 900,
        "with_index": True,
    }
    make, local = partial(kind, **options, with_fields=["n"]), load(store / "d")
    first, state = run(partial(make, local["train"]), steps=3)
    tiny = load(store / "d", tmp_path / "stage", stage_mb=0.55)["train"]
    with pytest.raises(InputError, match="too small for two windows") as refusal:
        make(tiny, window_mb=0.15)
    stage_mb = float(re.search(r"Give stage_mb=([\d.]+)", str(refusal.value))[1])
    staged = load(store / "d", tmp_path / "stage", stage_mb=stage_mb)["train"]
    with pytest.raises(InputError, match="too small for two windows of window_mb=4096"):
        make(staged)
    rest, _ = run(partial(make, staged, window_mb=0.15), 2, state)
    assert room_taken(tmp_path / "stage") <= stage_mb * 2**20
    seen = counts(np.concatenate([b["n"][b["index"] >= 0].ravel() for b in first + rest]), 20_000)
    assert (seen > 0).sum() >= 19_998 if kind is PackedLoader else set(seen) == {1}


def test_a_change_of_budget_lists_no_rows(monkeypatch):
    make = partial(PairLoader, pairs(300), with_index=True)
    first, state = run(partial(make, max_tokens=60), steps=9)
    monkeypatch.delattr(Window, "listed")
    second, state = run(partial(make, max_tokens=90), 1, state, 5)
    rest, _ = run(partial(make, max_tokens=40), 1, state)
    assert sorted(indexes(first + second + rest)) == list(range(300))


@pytest.mark.parametrize("name", ["chunks", "packed"])
def test_the_memory_of_a_reordering_change_does_not_grow_with_the_window(name, monkeypatch):
    monkeypatch.setattr("loaders.plans.stopped_pass._PORTION_ROWS", 1000)
    monkeypatch.setattr("loaders.runtime.rank_epoch._MOST_SPANS", 50)
    monkeypatch.setattr("loaders.runtime.rank_epoch._CHUNK_BYTES", 1)
    monkeypatch.setattr(stream, "_BLOCK", 16)
    kind, length = TOKEN_KINDS[name]

    def peak(rows):
        make = partial(kind, split_of(text=[[7] * 3, [8] * 9] * (rows // 2)), batch_size=8)
        _, state = run(partial(make, **length(8)), steps=3)
        tracemalloc.start()
        run(partial(make, **length(11)), 1, state, 3)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(30_000) < 1.5 * peak(5000)
