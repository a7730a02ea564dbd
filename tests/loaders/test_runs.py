"""Random runs against a plain oracle: any loader, data, windows, ranks and chain of changes.

No word of the data comes twice, so the ids in a batch say exactly which part of it they are. Some
runs have a twin, which leaves rows and steps out, and is then asked what it has had.
"""

import json
import random
import warnings
from collections import Counter
from functools import partial
from itertools import count, islice

import pytest

import loaders
from loaders import (
    CausalLoader,
    MaskedLoader,
    Mix,
    PackedLoader,
    PairLoader,
    PreferenceLoader,
    WindowLoader,
)
from loaders.transforms import OnText
from tests.building import build_in, lines, slow
from tests.chats import jsonl
from tests.loaders.making import plain
from tests.loaders.running import run
from tests.loaders.twin import Twin
from tests.preferences import pair_votes
from tests.segmented import corpora

SIZES = {"deu": 90, "fra": 40, "ces": 7}
LENGTHS = 4, 7, 11, 16
BY_LENGTH = "max_tokens", "bucket"
VOTES = "pairs with a rejected target"


@pytest.fixture(scope="module")
def splits(tmp_path_factory):
    """By whether its rows are pairs: a split of some twenty segments."""
    found, rng, numbers = {}, random.Random(0), count()
    for has_pairs in False, True:
        (config, files), words = corpora(SIZES, 0.0004, has_pairs), (f"w{n}" for n in count())
        for name in files:
            rows = files[name].splitlines()
            if name.endswith(".n"):
                files[name] = lines(islice(numbers, len(rows)))
            elif not name.endswith(".note"):
                files[name] = lines(" ".join(islice(words, rng.randint(2, 14))) for _ in rows)
        store = build_in(tmp_path_factory.mktemp("runs"), config, files)
        found[has_pairs] = loaders.load(store / "d")["train"]
    found[VOTES] = votes_in(tmp_path_factory.mktemp("runs"), rng)
    return found


def votes_in(folder, rng):
    config, words = pair_votes(corpora=list(SIZES), segment_mb=0.0006), (f"w{n}" for n in count())
    corpus, files, numbers = config["corpora"].pop("votes"), {}, count()
    field = {"n": {"from": "n", "type": "integer"}}
    for name, size in SIZES.items():
        config["corpora"][name] = corpus | {"splits": {"train": f"{name}.jsonl"}, "fields": field}
        files[f"{name}.jsonl"] = jsonl(
            {key: " ".join(islice(words, rng.randint(1, 9))) for key in ("source", "good", "bad")}
            | {"n": next(numbers)}
            for _ in range(size)
        )
    return loaders.load(build_in(folder, config, files) / "dpo")["train"]


def budget(rng):
    size = rng.randint(1, 9)
    return rng.choice(
        [{"batch_size": size}, {"batch_size": size, "bucket": True}, {"max_tokens": 16 * size}]
    )


def fixed(rng):
    return {"batch_size": rng.randint(1, 6), "seq_len": rng.choice(LENGTHS)}


# By name: the loader, whether it reads pairs, and a function that draws its options.
KINDS = {
    "pairs": (PairLoader, True, lambda rng: budget(rng) | {"mix_pairs": rng.random() < 0.5}),
    "masked": (
        MaskedLoader,
        False,
        lambda rng: budget(rng) | {"max_len": rng.choice([None, *LENGTHS]), "mask_probability": 0},
    ),
    "causal": (CausalLoader, False, lambda rng: budget(rng) | {"max_len": rng.choice(LENGTHS)}),
    "causal pairs": (CausalLoader, True, budget),
    "preferences": (PreferenceLoader, VOTES, budget),
    "cut": (PackedLoader, False, lambda rng: fixed(rng) | {"bos": rng.random() < 0.5}),
    "whole": (PackedLoader, False, lambda rng: fixed(rng) | {"cut": False}),
    "padded windows": (WindowLoader, False, lambda rng: fixed(rng) | {"tail": "pad"}),
    "windows": (WindowLoader, False, lambda rng: fixed(rng) | {"tail": "drop", "seq_len": 3}),
}


def with_longer_source(texts, generator):
    return {side: f"{text} {text}" for side, text in texts.items() if side == "source"}


# These kinds also run on a transformed view, whose rows keep the words to learn.
DRAWN = {
    "drawn pairs": KINDS["pairs"],
    "drawn whole": (
        PackedLoader,
        False,
        lambda rng: fixed(rng) | {"seq_len": rng.choice([11, 16])},
    ),
}


def dressing(rng, kind, options):
    """Return options that change no row."""
    if kind is PackedLoader:
        return {"shift": "bos" not in options and rng.random() < 0.5, "static": rng.random() < 0.3}
    if kind is MaskedLoader and options["max_len"]:
        return {"pad_to_max_len": rng.random() < 0.5}
    return {}


def taught(batch, special):
    """Return, for each row of a batch, the words that a model learns from it."""
    if "tokens" in batch:
        matrix = batch["tokens"][:, 0, 1:]
    elif "completion_mask" in batch:
        matrix = batch["input_ids"].where(batch["completion_mask"] == 1, -100).chunk(2)[1]
    elif "target" in batch:
        matrix = batch["target"]
    else:
        matrix = batch["labels"] if (batch["labels"] != -100).any() else batch["input_ids"]
    return [[id for id in row if id >= 0 and id not in special] for row in matrix.tolist()]


class Oracle:
    """Keeps, for each corpus, the words that its current pass has still to give."""

    def __init__(self, name, split):
        self.name, self.special = name, split.tokenizers[split.columns[-1]].special_ids
        self.rows, self.words = {}, {}
        for row, sides in zip(split.to_arrow().to_pylist(), split, strict=True):
            ids = sides[split.columns[-1]].tolist()[int("windows" in name) :]
            ids = ids[row["prompt_len"] :] if name == "preferences" else ids
            self.rows |= dict.fromkeys(ids, (row["corpus"], row["line"]))
            self.words.setdefault(row["corpus"], set()).update(ids)
        self.left = {corpus: set(words) for corpus, words in self.words.items()}
        self.waiting = {corpus: [] for corpus in self.words}  # passes that come before a new one
        self.set_aside, self.given = {}, Counter()

    def change(self, was_sampled, is_sampled, is_between_epochs):
        """If sampling ends between epochs, the passes that it had begun wait for its return."""
        if was_sampled and not is_sampled and is_between_epochs:
            for corpus, left in self.left.items():
                begun = [left] if left and left != self.words[corpus] else []
                self.set_aside[corpus] = begun + self.waiting[corpus]
                self.left[corpus], self.waiting[corpus] = set(), []
        if is_sampled:
            for corpus, passes in self.set_aside.items():
                self.waiting[corpus] += passes
            self.set_aside = {}

    def take(self, batch):
        """Check that no word comes again before its corpus's others, and return their origins."""
        origins = set()
        for row, words in enumerate(taught(batch, self.special)):
            for word in words if batch["index"][row] >= 0 else ():
                corpus = self.rows[word][0]
                if word not in self.left[corpus]:
                    assert len(self.left[corpus]) <= self.allowed_loss(corpus)
                    waiting = self.waiting[corpus]
                    self.left[corpus] = waiting.pop(0) if waiting else set(self.words[corpus])
                self.left[corpus].remove(word)
                self.given[word] += 1
                origins.add((row, *self.rows[word]))
        return origins

    def allowed_loss(self, corpus):
        """A word that one pass left out may come before the next one is seen to have begun."""
        if self.name == "cut":
            return 2 * max(LENGTHS)
        return 0.5 * len(self.words[corpus]) if self.name == "windows" else 0


def data_of(rng, shape, split, has_begun):
    """Return a loader's data, and its options for sampling."""
    if shape == "sampled":
        weights = {rng.choice(list(SIZES)): rng.choice([1, 1, 0, 0.3, 4])}
        sampling = {"temperature": rng.choice([1, 3, float("inf")]), "weights": weights}
        return split, rng.choice([sampling, sampling, {}])
    if shape == "split":
        return split, {}
    if shape == "split to mix":
        return Mix({"all": split}, tokens=rng.choice([None, 300])) if has_begun else split, {}

    def weights():
        return {name: rng.choice([0, 0.2, 1, 3]) for name in SIZES} | {"deu": 1}

    shares = rng.choice([{}, {"weights": weights()}, {"temperature": 3}])
    mix = Mix(
        {name: split.select(corpus=name) for name in SIZES},
        schedule={rng.randrange(1, 3000): weights() for _ in range(rng.randrange(3))},
        max_epochs={"ces": rng.choice([1, 2.5])} if rng.random() < 0.3 else {},
        tokens=rng.choice([None, 400, 10**13]),
        unit=rng.choice(["tokens", "tokens", "labels", "rows"]),
        **shares,
    )
    return mix, {}


def go_on(make, world_size, state, steps, strict, stops_with_epoch=False):
    """Return each batch of so many steps under its epoch and number, and the state after them."""
    ranks = [make(rank=rank, world_size=world_size) for rank in range(world_size)]
    for loader in ranks if state else ():
        loader.load_state_dict(json.loads(json.dumps(state, allow_nan=False)), strict=strict)
    loops, batches = [loader.forever() for loader in ranks], {}
    for _ in range(steps):
        before = ranks[0].state_dict()
        step = [next(loop) for loop in loops]
        # Other ranks may find nothing left of the state's epoch, and then begin the next.
        after = ranks[0].state_dict()
        epoch = after["epoch"] - after["ended"]
        first = before["batch"] if epoch == before["epoch"] else 0
        for number, batch in enumerate(step, first):
            batches[epoch, number] = batch
        if stops_with_epoch and ranks[0].epoch > before["epoch"]:
            break
    states = [loader.state_dict() for loader in ranks]
    assert all(state == states[0] for state in states)
    return batches, states[0]


def check_run(splits, name, shape, seed, has_twin):
    rng, (kind, has_pairs, draw) = random.Random(f"{name} {shape} {seed}"), (KINDS | DRAWN)[name]
    split = splits[has_pairs]
    if shape == "split":
        shuffled = rng.sample(range(len(split)), 90)
        split = rng.choice([split, split[9:-3], split[::-1], split[shuffled]])
    oracle, origins, state, twin = Oracle(name, split), {}, None, Twin(split, rng)
    if name in DRAWN:
        split = split.transform(OnText(with_longer_source, 0.3))
    shuffles, is_sampled = shape == "sampled" or rng.random() < 0.8, False
    for _ in range(4):
        data, sampling = data_of(rng, shape, split, state is not None and bool(origins))
        options = draw(rng) | sampling | {"accumulate": rng.choice([None, None, 3])}
        options |= {"window_mb": rng.choice([0.002, 0.005, 4096]), "shuffle": shuffles}
        options |= dressing(random.Random(f"{shape} {seed}"), kind, options)  # the same each time
        make = partial(kind, data, with_index=True, with_fields=["n"], prefetch=0, **options)
        was_sampled, is_sampled = is_sampled, make()._options.sampling is not None
        oracle.change(was_sampled, is_sampled, state is not None and not state["batch"])
        for strict in [False, True][: rng.choice([1, 2])]:  # the second resume changes only ranks
            world_size, steps, before = rng.randint(1, 3), rng.randint(1, 10), state
            stops_with_epoch = rng.random() < 0.5
            batches, state = go_on(make, world_size, before, steps, strict, stops_with_epoch)
            assert list(state) == ["format", "loader", "epoch", "batch", "ended", "run"]
            if has_twin:
                twin.follow(make, world_size, strict, batches)
            for number, batch in batches.items():
                assert number not in origins, "a number names one batch"
                origins[number] = oracle.take(batch)
                rows, width = next(iter(batch.values())).shape[:2]
                if name == "preferences":
                    rows, width = rows // 2, width * 2
                assert rows <= options.get("batch_size", rows)
                assert rows * width <= options.get("max_tokens", rows * width) or rows == 1
            # Until an epoch's last batches are split, one rank gives what any number does.
            if strict and not options["accumulate"] and state["epoch"] == before["epoch"]:
                alone, _ = go_on(make, 1, before, len(batches), strict)
                assert list(map(plain, alone.values())) == list(map(plain, batches.values()))

    if has_twin:
        twin.check_answers(are_rows_whole=bool(has_pairs))
    loader = make()
    loader.load_state_dict(state)
    for epoch, number in rng.sample(sorted(origins), min(4, len(origins))):
        frame = loader.trace(number, epoch)
        traced = set(zip(frame["row"], frame["corpus"], frame["line"], strict=True))
        taught_rows = origins[epoch, number]
        assert traced >= taught_rows and (traced == taught_rows or not has_pairs or not taught_rows)
    if shape == "split":  # each epoch has each word once, but for those that fit no row
        for batch in loader:
            oracle.take(batch)
        assert max(oracle.given.values()) == loader.epoch
        assert name in ("cut", "windows") or not any(oracle.left.values())


RUNS = [(name, shape) for name in KINDS for shape in ("split", "mix", "split to mix")]
RUNS += [("pairs", "sampled"), slow("drawn pairs", "mix"), slow("drawn whole", "split")]
RUNS = [slow(*x) if x[0] == "preferences" and x[1] != "split" else x for x in RUNS]
QUICK_TWINS = ("pairs", "split"), ("cut", "mix"), ("windows", "split")  # a twin doubles the time


@pytest.mark.parametrize("seed", [0, slow(1), slow(2), slow(3)])
@pytest.mark.parametrize(("name", "shape"), RUNS)
def test_no_word_comes_again_before_the_others_and_each_batch_keeps_its_number(
    splits, name, shape, seed, monkeypatch
):
    monkeypatch.setattr("loaders.runtime.rank_epoch._CHUNK_BYTES", 20_000)
    monkeypatch.setattr("loaders.runtime.rank_epoch._MOST_SPANS", 50)
    monkeypatch.setattr("loaders.plans.stopped_pass._PORTION_ROWS", 40)
    monkeypatch.setattr("loaders.plans.stream._RUN", 4)
    monkeypatch.setattr("loaders.plans.stream._BLOCK", 6)
    monkeypatch.setattr("loaders.plans.shares._BLOCK", 64)
    monkeypatch.setattr("loaders.plans.interleaving._BLOCK", 64)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(over max_tokens|are skipped|drops out)")
        for part in range(4 if shape == "sampled" else 1):
            has_twin = not part and (seed == 1 or (not seed and (name, shape) in QUICK_TWINS))
            check_run(splits, name, shape, (seed, part), has_twin)


@pytest.mark.parametrize("seed", [0, slow(1), slow(2), slow(3)])
@pytest.mark.parametrize("name", KINDS)
@pytest.mark.filterwarnings("ignore:.*are skipped")
def test_no_word_comes_twice_in_a_batch_while_its_source_has_others(
    splits, name, seed, monkeypatch
):
    monkeypatch.setattr("loaders.runtime.rank_epoch._MOST_STEPS", 16)
    monkeypatch.setattr("loaders.runtime.rank_epoch._MOST_CHUNKS", 1)
    monkeypatch.setattr("loaders.plans.stream._RUN", 4)
    monkeypatch.setattr("loaders.plans.stream._BLOCK", 6)
    rng, (kind, has_pairs, draw) = random.Random(f"{name} {seed}"), KINDS[name]
    split = splits[has_pairs]
    special = Oracle(name, split).special
    for rows in 3, 8, 30:
        mix = Mix({"few": split[:rows], "other": split[50:70]}, {"few": 9, "other": 1}, tokens=1e9)
        state = None
        for allowed in 0, 1:  # the pass that a change finds begun may end with what the next begins
            options = {x: value for x, value in draw(rng).items() if x not in BY_LENGTH}
            options |= {"batch_size": rng.choice([3, 6, 12]), "window_mb": rng.choice([0.002, 99])}
            make = partial(kind, with_index=True, prefetch=0, **options)
            whole_pass = sum(len(batch["index"]) for batch in make(split[:rows]))
            batches, state = run(partial(make, mix), 1, state, 30)
            repeats = 0
            for batch in batches:
                sources = zip(batch["source_index"].tolist(), taught(batch, special), strict=True)
                ours = [words for source, words in sources if source == 0][:whole_pass]
                words = [word for row in ours for word in row]
                repeats += len(set(words)) < len(words)
            assert repeats <= allowed
