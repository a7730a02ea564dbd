import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from loaders.errors import InputError
from loaders.format.columns import MISSING, Ragged
from loaders.format.manifest import Group
from loaders.format.rows import Rows, classify
from loaders.format.schema import PAIR_ROWS, TEXT_ROWS
from loaders.plans.window_rows import SourceRows, StoredRows, UsableRows
from loaders.split import Split

GROUPS = [
    Group(corpus, (lang, "en"), ((), ())) for corpus in ("news", "web") for lang in ("de", "fr")
]


def numbered(sizes, seed=0):
    """A split whose every id is its row's number, with each row's group and class lengths."""
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(len(sizes)), sizes)
    numbers = np.arange(len(groups))
    source, target = rng.integers(MISSING, 3, len(groups)), rng.integers(1, 3, len(groups))
    ids = {
        column: Ragged.from_lengths(np.repeat(numbers, n.clip(0)).astype("u2"), n.clip(0), n < 0)
        for column, n in (("source", source), ("target", target))
    }
    classes, order = classify(groups, [source, target])
    rows = Rows(
        PAIR_ROWS if "target" in ids else TEXT_ROWS,
        ids,
        {},
        {},
        0 * numbers,
        numbers + 1,
        classes,
        order.astype("u2"),
    )
    return Split.from_rows("train", rows, ids, GROUPS, {}, "v"), groups, source, target


def by_class(view):
    """Return the view's positions in the order in which a window of all its rows has them."""
    rows = StoredRows(
        SourceRows(view, UsableRows(view), view.rows), np.arange(len(view.parts)), False
    )
    return rows.by_class(np.arange(len(view))).tolist() if len(view) else []


def numbers_of(split):
    return [int(row["target"][0]) for row in split]


def test_a_row_is_bare_int64_ids_and_a_missing_source_is_none():
    split, _, source, target = numbered([20, 0, 20, 5])
    assert {MISSING, 0, 2} <= set(source)
    for i, row in enumerate(split):
        assert row["target"].dtype == torch.int64
        assert row["target"].tolist() == [i] * target[i]
        assert row["source"] is None if source[i] < 0 else row["source"].tolist() == [i] * source[i]


@pytest.mark.parametrize("index", [7, -3, np.uint8(7), np.int64(-3), torch.tensor(7)])
def test_any_integer_names_a_row(index):
    assert numbered([10])[0][index]["target"][0] == 7


def test_changing_a_row_leaves_the_split_alone():
    split = numbered([10])[0]
    split[3]["target"].zero_()
    assert split[3]["target"][0] == 3


@pytest.mark.parametrize("index", [10, -11, [0, 10], np.array([2**63], "u8"), [True] * 9])
def test_rows_that_are_not_there_are_refused(index):
    with pytest.raises(IndexError, match="10 rows"):
        numbered([10])[0][index]


@pytest.mark.parametrize("index", ["source", 1.0, [0.5], [[1]], None, True])
def test_what_is_no_index_is_refused(index):
    with pytest.raises(TypeError, match="row number"):
        numbered([10])[0][index]


@pytest.mark.parametrize("choice", [{"pair": ("en", "de")}, {"pair": "de-en"}, {"corpus": "new"}])
def test_a_wrong_selection_lists_the_right_ones(choice):
    with pytest.raises(InputError, match=r"pair=\('de', 'en'\), corpus='news'"):
        numbered([10])[0].select(**choice)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.integers(0, 25), min_size=4, max_size=4), st.integers(0, 9), st.data())
def test_views_of_views_behave_as_a_list_does(sizes, seed, data):
    whole, groups, source, target = numbered(sizes, seed)
    view, expected = whole, np.arange(len(whole))
    for kind in data.draw(st.lists(st.sampled_from("ssppcclm"), max_size=4)):
        size = len(expected)
        if kind == "p":
            view, index = view.select(pair=["fr", "en"]), groups[expected] % 2 == 1
        elif kind == "c":
            view, index = view.select(corpus="web"), groups[expected] >= 2
        else:
            bound = st.none() | st.integers(-size - 2, size + 2)
            choices = {
                "s": st.builds(slice, bound, bound, st.sampled_from([None, 1, 1, 2, 3, -1, -2])),
                "l": st.lists(st.integers(-size, size - 1)) if size else st.just([]),
                "m": st.lists(st.booleans(), min_size=size, max_size=size),
            }
            index = data.draw(choices[kind])
            view = view[index]
        expected = expected[index]

    positions = np.arange(len(view))
    assert numbers_of(view) == numbers_of(pickle.loads(pickle.dumps(view))) == expected.tolist()
    assert view.group_of(view.stored(positions)).tolist() == groups[expected].tolist()
    if view.spans is not None:
        assert [row for span in view.spans for row in span] == expected.tolist()
    classes, order = classify(groups[expected], [source[expected], target[expected]])
    assert view.classes.tolist() == classes.tolist()
    assert by_class(view) == order.tolist()
    assert view.stored(positions).dtype == np.int64
    assert view.fingerprint == whole[expected].fingerprint
    assert (view.fingerprint == whole.fingerprint) == (expected.tolist() == list(range(len(whole))))


@pytest.mark.parametrize("part", [slice(3, -3), slice(10, 30), slice(11, 12), slice(None, 35)])
def test_a_slice_of_a_selection_is_ordered_as_its_rows_are(part):
    whole = numbered([20, 20, 20, 20])[0]
    view = whole.select(pair=("de", "en"))[part]
    positions = np.arange(len(view))
    listed = whole[view.stored(positions)]
    assert view.spans and listed.spans is None
    assert view.classes.tolist() == listed.classes.tolist()
    assert by_class(view) == by_class(listed)


def test_a_repr_says_how_much_of_the_split_a_view_holds():
    split = numbered([1500])[0]
    assert repr(split) == "<Split train of v: 1,500 rows of source, target>"
    assert "10 of 1,500 rows" in repr(split[:10])
