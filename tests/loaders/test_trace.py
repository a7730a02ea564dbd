"""Questions about a run, and leaving out. test_runs.py asks them of random runs."""

from functools import partial
from itertools import islice
from pathlib import Path

import pytest

from loaders import CausalLoader, InputError, Mix, PackedLoader, PairLoader, load
from loaders.batches.packed import PackedBuilder
from tests.building import build_in, slow
from tests.loaders.making import indexes, pairs, plain, texts
from tests.loaders.running import rows_by_source, run
from tests.loaders.test_mix import KINDS
from tests.segmented import corpora

pytestmark = pytest.mark.filterwarnings("ignore:.*(over max_tokens|too short|are skipped)")

FIELDS = {"with_index": True, "with_fields": ["n"], "window_mb": 0.02}


def numbers(batch):
    """By row: the field `n` of each stored row in it, which is its line less one."""
    by_row = batch["n"].reshape(len(batch["n"]), -1).tolist()
    return [[n for n in dict.fromkeys(row) if n >= 0] for row in by_row]


def traced(frame):
    assert (frame["line"] == frame["n"] + 1).all()
    return [list(dict.fromkeys(own)) for _, own in frame.groupby("row")["n"]]


def two(split):
    return {x: split.select(corpus=x)[:70] for x in ("fra", "ces")}


@pytest.mark.parametrize("layout", ["segments", "mix"])
@pytest.mark.parametrize("name", ["bucket", "chunks", "packed", "windows"])
def test_any_ranks_batch_is_traced_to_its_rows(numbered_corpora, name, layout):
    kind, has_pairs, options = KINDS[name]
    split = numbered_corpora[has_pairs, True]["train"]
    data = Mix(two(split), {"fra": 2, "ces": 1}) if layout == "mix" else split[2330:2470]
    make = partial(kind, data, accumulate=2, **options, **FIELDS)
    _, state = run(make, 3)
    batches, _ = run(make, 3, state)
    loader = make(rank=2, world_size=3)  # it has taken no batch
    for number in 0, 7, *range(len(batches) - 6, len(batches)):  # the last step's are split
        frame, batch = loader.trace(number, epoch=1), batches[number]
        assert traced(frame) == numbers(batch)
        if layout == "mix":
            sources = frame.groupby("row")["source"].first().tolist()
            assert sources == [["fra", "ces"][n] for n in batch["source_index"]]
            assert (frame["source"] == frame["corpus"]).all()
    with pytest.raises(InputError, match=f"Epoch 1 has no batch {len(batches)}"):
        loader.trace(len(batches), epoch=1)


@pytest.mark.parametrize("in_segments", [False, True])
def test_its_files_and_lines_hold_the_batchs_text(numbered_corpora, in_segments):
    data = numbered_corpora[True, in_segments]
    loader = PairLoader(data["train"], batch_size=30, mix_pairs=True)
    batch, frame = loader.peek(), loader.trace(0)
    origin = ["source", "corpus", "file", "target_file", "line", "index", "start", "end"]
    assert list(frame) == ["row", *origin, "n", "note"]
    assert set(frame["source"]) == {"train"} and len(set(frame["corpus"])) > 1
    for line in frame.itertuples():
        for column, file in ("source", line.file), ("target", line.target_file):
            text = Path(data.path.parents[2], file).read_text().splitlines()[line.line - 1]
            assert data.tokenizers[column].decode(batch[column][line.row]) == text


def test_a_packed_row_has_a_line_for_each_document_in_its_order(numbered_corpora):
    data = numbered_corpora[False, True]
    loader = PackedLoader(data["train"], batch_size=3, seq_len=40, bos=False)
    batch, frame = loader.peek(), loader.trace(0)
    decode, eos = data.tokenizers["text"].decode, data.tokenizers["text"].eos_id
    for row, own in frame.groupby("row"):
        ids = batch["input_ids"][row]
        firsts = [decode([id]) for id in ids[1:][ids[:-1] == eos].tolist()]
        assert firsts == [f"{line.corpus}t{line.n}" for line in own.itertuples()][1:]


def test_it_builds_no_batch_and_moves_nothing(monkeypatch):
    mix = Mix({"a": texts(50), "b": texts(50, seed=1)}, tokens=10**13)
    make = partial(PackedLoader, mix, batch_size=4, seq_len=10, prefetch=0)
    loader, expected = make(), list(map(plain, islice(make(), 2)))
    batches = iter(loader)
    assert plain(next(batches)) == expected[0]
    with monkeypatch.context() as patch:
        patch.delattr(PackedBuilder, "build")
        assert set(loader.trace(10**13 // 40 - 1)["row"]) == {0, 1, 2, 3}
    assert loader.state_dict()["batch"] == 1 and plain(next(batches)) == expected[1]


def test_the_epoch_is_by_default_that_of_the_last_batch():
    loader = PairLoader(pairs(20), batch_size=4, with_index=True)
    for _ in range(2):
        for number, batch in enumerate(loader):
            assert (loader.trace(number)["line"] - 1).tolist() == batch["index"].tolist()


def test_a_source_that_was_taken_out_must_be_put_back():
    sources = {"a": texts(50), "b": texts(50, version="v2")}
    make = partial(PackedLoader, batch_size=4, seq_len=10)
    expected, (_, state) = make(Mix(sources)).trace(1), run(partial(make, Mix(sources)), steps=3)
    without, with_it = make(Mix({"a": sources["a"]})), make(Mix(sources, {"a": 1, "b": 0}))
    for loader in without, with_it:
        loader.load_state_dict(state, strict=False)
    with pytest.raises(InputError, match=r"before source 'b' was taken out.*weight of 0"):
        without.trace(1)
    assert with_it.trace(1).equals(expected)


def test_a_number_names_its_batch_after_other_ranks_and_a_change_in_the_last_step():
    make, batches, state = partial(PairLoader, pairs(50), with_index=True), [], None
    # The third job takes over within the last step, whose batches are split.
    for ranks, steps, size in (2, 2, 6), (3, 2, 6), (2, 1, 1):
        options = {"batch_size": size, "accumulate": 4 if ranks == 3 else 1}
        found, state = run(partial(make, **options), ranks, state, steps)
        batches += found
    assert (state["epoch"], state["batch"]) == (0, len(batches))
    rest, state = run(partial(make, **options), 5, state, strict=True)
    loader = make(**options)
    loader.load_state_dict(state)
    for number, batch in enumerate(batches + rest):
        lines = (loader.trace(number, epoch=0)["line"] - 1).tolist()
        assert batch["index"].tolist() in (lines, [-1])


@pytest.mark.parametrize("name", ["tokens", "chunks", "packed", "whole", "windows"])
def test_a_long_runs_account_is_estimated_closely(numbered_corpora, name, monkeypatch):
    kind, has_pairs, options = KINDS[name]
    split = numbered_corpora[has_pairs, True]["train"]
    mix = Mix({"all": split, "some": split[2000:3000]}, tokens=10**9)
    loader = kind(mix, window_mb=0.08, **options)
    loader.exclude(range(0, 3500, 7), "all")
    loader.load_state_dict(loader.state_dict() | {"batch": len(kind(split, **options)) * 5})
    exact = loader.account()
    monkeypatch.setattr("loaders.lookups.account._BUDGET", 1)
    monkeypatch.setattr("loaders.lookups.account._LEAST_SAMPLE", 4000)
    estimated = loader.account()
    assert exact["is_exact"].all() and not estimated["is_exact"].any()
    for column in "rows", "tokens", "labels", "epochs":
        assert estimated[column].tolist() == pytest.approx(exact[column].tolist(), rel=0.03)


def test_an_account_has_each_corpus_with_its_licence_and_not_an_epochs_rest_that_was_cut(build):
    config, files = corpora({"deu": 30, "fra": 10})
    config["corpora"]["fra"]["license"] = "CC0-1.0"
    loader = CausalLoader(load(build(config, files) / "d")["train"], batch_size=4, shuffle=False)
    list(loader), list(islice(loader, 3))
    loader.set_epoch(2)
    account = loader.account().fillna("")
    assert account[["source", "corpus", "rows", "epochs", "license"]].values.tolist() == [
        ["train", "deu", 42, 1.4, ""],
        ["train", "fra", 10, 1.0, "CC0-1.0"],
    ]


@pytest.mark.parametrize("workers", [0, slow(2)])
def test_a_running_loop_leaves_out_what_it_had_built_ahead(workers):
    make = partial(PairLoader, pairs(60), batch_size=4, with_index=True)
    whole, loader, seen = list(islice(make().forever(), 30)), make(num_workers=workers), []
    gone = indexes(whole[3:5])[1:]
    for step, batch in enumerate(loader):
        seen.append(batch)
        if step == 0:
            loader.exclude(gone)
        if step == 6:
            loader.skip(11)  # into the next epoch, which ends this loop
    wanted = [[x for x in indexes([batch]) if x not in gone] or [-1] for batch in whole]
    assert [indexes([batch]) for batch in [*seen, *loader]] == wanted[:7] + wanted[18:]


@pytest.mark.parametrize("name", ["train", "valid"])
def test_no_excluded_row_comes_back(name):
    split = pairs(20, name=name)
    mix = Mix({"a": split, "b": split[::-1]})
    loader = PairLoader(mix, batch_size=4, with_index=True)
    state = loader.state_dict()
    list(loader), list(islice(loader, 3))
    loader.exclude(5, "a")
    for go_back in loader.restart, partial(loader.load_state_dict, state), lambda: None:
        go_back()
        first, second = rows_by_source(loader, 2)
        assert {*range(20)} - {*first} == {5} and {*range(20)} - {*second} == {14}
    assert loader.steps_of(5, "a").empty


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: x.exclude([1]), "source=None: give the source .*'a', 'b'"),
        (lambda x: x.exclude([3, -1], "a"), "no row -1 among that source's 9"),
        (lambda x: x.steps_of([0.5], "a"), "give the numbers of rows"),
        (lambda x: x.steps_of(0, "a"), r"comes [\d,]+ times.*batches=range"),
        (lambda x: x.steps_of(0, "a", batches=5), "give a range"),
        (lambda x: x.skip(5), r"accumulate=4.*after skip\(8\)"),
        (lambda x: x.batch(10**15), "Epoch 0 has no batch"),
    ],
)
def test_a_wrong_question_is_refused_and_changes_nothing(call, message):
    mix = Mix({"a": texts(9), "b": texts(9, version="v2")}, tokens=10**12)
    loader = PackedLoader(mix, batch_size=2, seq_len=8, accumulate=4)
    state = loader.state_dict()
    with pytest.raises(InputError, match=message):
        call(loader)
    assert loader.state_dict() == state


def test_a_field_that_is_named_as_a_column_of_the_trace_does_not_replace_that(tmp_path):
    config, files = corpora({"deu": 20})
    place = {"from": "n", "type": "integer"}
    config["corpora"]["deu"]["fields"] = {"start": place, "end": place, "field_end": "note"}
    split = load(build_in(tmp_path, config, files) / "d")["train"]
    frame = CausalLoader(split, batch_size=20, shuffle=False).trace(0)
    assert frame["start"].tolist() == [0] * 20
    assert frame["end"].tolist() == [len(row["text"]) for row in split]
    assert frame["field_start"].tolist() == frame["field_field_end"].tolist() == list(range(20))
    assert frame["field_end"][0] == "ü0"
