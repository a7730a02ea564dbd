"""Pairs and conversations that pass `max_len` or `seq_len`, and rows without a label."""

import pickle
from itertools import islice

import pytest

import loaders
from loaders import CausalLoader, InputError, MaskedLoader, Mix, PackedLoader, PairLoader
from tests.loaders.causal import causal_split
from tests.loaders.making import EOS, indexes, pairs, plain, split_of
from tests.loaders.running import run

pytestmark = pytest.mark.filterwarnings("ignore:.*have no label")


def chats(**options):
    """Conversation n has the ids from 100 n + 100. Under a limit of 6, rows 1 and 4 are too long.

    The answer of row 1 starts within the limit, and that of row 4 beyond it.
    """
    lengths, answers = [4, 9, 5, 6, 12, 3], [2, 3, 1, 4, 8, 1]
    ids = [range(100 * n + 100, 100 * n + 100 + length) for n, length in enumerate(lengths)]
    return split_of(text=ids, loss=list(zip(answers, lengths, strict=True)), **options)


def labels(batches):
    return sorted(id for batch in batches for id in batch["labels"].ravel().tolist() if id >= 0)


LIMITED = {
    "causal": lambda split, **more: CausalLoader(split, batch_size=2, max_len=6, **more),
    "packed": lambda split, **more: PackedLoader(split, batch_size=1, seq_len=6, **more),
}
FITTING = [102, 103, 301, 302, 303, 304, 404, 405, 601, 602]


@pytest.mark.parametrize("make", LIMITED.values(), ids=LIMITED)
def test_long_conversations_are_refused_dropped_or_truncated(make):
    with pytest.raises(InputError, match=r"2 of the 6 rows .*_len=6. Raise it to 12 .*'drop'"):
        make(chats())
    assert labels(make(chats(), overlong="drop")) == FITTING
    with pytest.warns(UserWarning, match=r"1 of the 6 rows of train have no label within \w+=6"):
        batches = list(make(chats(), overlong="truncate"))
    assert labels(batches) == sorted([*FITTING, 203, 204, 205])
    for batch in batches:
        assert (batch["labels"] != -100).any(1).all()
        assert (batch["input_ids"][:, 0] % 100 == 0).all(), "no row starts in mid-answer"


@pytest.mark.parametrize("make", LIMITED.values(), ids=LIMITED)
def test_a_limit_that_leaves_no_row_is_refused(make):
    with pytest.raises(InputError, match=r"None of the 2 rows of train fits within \w+=6"):
        make(chats()[[1, 4]], overlong="drop")
    with pytest.raises(InputError, match="None of the 1 rows of train has a label"):
        make(chats()[[4]], overlong="truncate")


@pytest.mark.parametrize("segments", [False, True])
@pytest.mark.parametrize(
    "size", [{"max_tokens": 40}, {"batch_size": 7}, {"batch_size": 7, "shuffle": False}]
)
def test_the_rows_that_are_kept_have_their_own_index_and_resume(numbered_corpora, segments, size):
    split = numbered_corpora[True, segments]["train"][5:400]
    frame = split.to_pandas()
    widths = frame[["source_len", "target_len"]].max(axis=1) + 1
    max_len = int(widths.median())
    options = {"max_len": max_len, "overlong": "drop", "with_index": True, "window_mb": 0.02}

    def make(**ranks):
        return PairLoader(split, **size, **options, **ranks)

    first, state = run(make, steps=3)
    rest, _ = run(make, 2, state, strict=True)
    wanted = frame.index[widths <= max_len].tolist()
    assert sorted(row for row in indexes(first + rest) if row >= 0) == wanted
    assert 0 < len(wanted) < len(split)
    for batch in first:
        assert batch["target"][:, 0].tolist() == [split[row]["target"][0] for row in batch["index"]]


@pytest.mark.parametrize("overlong", ["drop", "truncate"])
def test_a_new_seq_len_repeats_no_conversation_and_keeps_the_truncated(overlong):
    def maker(seq_len):
        options = {"batch_size": 1, "seq_len": seq_len, "overlong": overlong}
        return lambda **ranks: PackedLoader(chats(), **options, **ranks)

    first, state = run(maker(6), steps=1)
    rest, _ = run(maker(5), state=state)
    before, after = ({id // 100 for id in labels(batches)} for batches in (first, rest))
    assert not before & after
    assert before | after >= ({1, 3, 6} if overlong == "drop" else {1, 2, 3, 4, 6})


def test_sampling_draws_only_the_rows_that_fit():
    split = pairs([40, 8])
    options = {"max_len": 9, "overlong": "drop", "temperature": 9, "with_index": True}
    loader = PairLoader(split, batch_size=4, **options)
    fitting = {n for n, row in enumerate(split) if max(map(len, row.values())) < 9}
    assert {row for _ in range(4) for row in indexes(loader)} == fitting
    next(iter(loader))
    changed = PairLoader(split, batch_size=4, **options | {"temperature": 2})
    changed.load_state_dict(loader.state_dict(), strict=False)
    changed = pickle.loads(pickle.dumps(changed))
    assert {row for _ in range(6) for row in indexes(changed)} == fitting


@pytest.mark.parametrize("make", LIMITED.values(), ids=LIMITED)
def test_a_mix_chunks_its_text_and_drops_its_long_conversations(make):
    text = split_of(text=[range(700, 720)], version="v2")
    mix = Mix({"text": text, "chats": chats()}, max_epochs={"text": 1, "chats": 1}, tokens=999)
    loader = make(mix, overlong="drop")
    with pytest.warns(UserWarning, match="drops out"):
        first = list(islice(loader, 2))
        resumed = make(mix, overlong="drop")
        resumed.load_state_dict(loader.state_dict())
        assert labels([*first, *resumed]) == [EOS, *FITTING, *range(700, 720)]


@pytest.mark.parametrize("kind", [CausalLoader, MaskedLoader])
def test_an_empty_text_is_no_row(kind):
    split = split_of(text=[[], [7, 8], []], name="valid")
    options = {"bos": False} if kind is CausalLoader else {}
    with pytest.warns(UserWarning, match="2 of the 3 rows of valid have no label, and are left"):
        assert indexes(kind(split, batch_size=1, with_index=True, **options)) == [1]


def test_a_conversation_without_an_answer_is_left_out_unless_all_are_prompts():
    split = split_of(text=[[7, 8], [7, 9]], loss=[[], [1, 2]], name="test")
    assert indexes(CausalLoader(split, batch_size=1, with_index=True)) == [1]
    assert indexes(CausalLoader(split[:1], batch_size=1, with_index=True)) == [0]


@pytest.mark.parametrize("style", [None, "transformers"])
def test_a_cut_target_has_no_eos_and_a_cut_source_has(style):
    split = split_of(source=[range(10, 20), [10]], target=[range(20, 30), [20]])
    options = {"batch_size": 2, "max_len": 4, "style": style, "shuffle": False}
    with pytest.raises(InputError, match="1 of the 2 rows of train are longer than max_len=4"):
        PairLoader(split, **options)
    (batch,) = map(plain, PairLoader(split, overlong="truncate", **options))
    if style:
        assert batch["input_ids"][0] == [0, 10, 11, EOS]
        assert batch["labels"] == [[0, 20, 21, 22], [0, 20, EOS, -100]]
    else:
        assert batch["source"][0] == [10, 11, 12, EOS]
        assert batch["target"] == [[20, 21, 22, 23], [20, EOS, 1, 1]]


def test_a_collate_function_refuses_what_only_a_loader_can_do():
    with pytest.raises(InputError, match="which a collate function cannot do"):
        loaders.collate(pairs(30), max_len=5, overlong="drop")
    with pytest.raises(InputError, match=r"1 rows .* cannot chunk them.* chunk=False"):
        loaders.collate(split_of(text=[[7] * 3, [7] * 4]), max_len=5)


@pytest.mark.parametrize(
    "kind, rows, options, message",
    [
        (CausalLoader, "text", {"overlong": "drop"}, "pass chunk=False"),
        (CausalLoader, "chat", {"chunk": True, "max_len": 8}, "chunk is for plain text"),
        (CausalLoader, "text", {"chunk": True}, "chunk needs max_len"),
        (CausalLoader, "pair", {"overlong": "cut"}, "overlong='cut'"),
        (PackedLoader, "text", {"overlong": "drop", "seq_len": 4}, "Leave overlong out"),
        (PackedLoader, "chat", {"overlong": "drop", "seq_len": 4, "cut": True}, "Leave overlong"),
    ],
)
def test_an_option_for_another_kind_of_row_is_refused(kind, rows, options, message):
    with pytest.raises(InputError, match=message):
        kind(causal_split(rows, [9, 9])[0], batch_size=1, **options)


@pytest.mark.parametrize(
    "name, batch, wanted",
    [
        # Earlier releases gave row 4 a place in the batches: [0, 1], [2, 3], [4, 5].
        ("causal", 1, [301, 302, 303, 304, 404, 405, 601, 602]),
        ("causal", 2, [601, 602]),
        # They first gave the three full pieces of rows 1 and 4. The ends of those are still due.
        ("packed", 3, sorted([*FITTING, 206, 207, 208, 511])),
    ],
)
@pytest.mark.filterwarnings("ignore:.*fit no row")
def test_an_old_state_that_counted_every_row_goes_on_with_those_left(name, batch, wanted):
    def make():
        return LIMITED[name](chats(), overlong="truncate", shuffle=False)

    loader = make()
    sizes = {"causal": {"batch_size": 2, "max_len": 6}, "packed": {"batch_size": 1, "seq_len": 6}}
    whole = {"cut": False, "isolate": True} if name == "packed" else {}
    state = {"format": 2, "loader": type(loader).__name__, "epoch": 0, "batch": batch}
    state |= {"version": "v1", "split": "train", "rows": 6, "view": chats().fingerprint}
    options = sizes[name] | whole | {"seed": 0, "shuffle": False, "drop_last": False}
    loader.load_state_dict(state | {"options": options, "ended": False})
    again = make()
    again.load_state_dict(loader.state_dict())
    assert labels(loader) == labels(again) == wanted
