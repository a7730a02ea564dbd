import numpy as np
import pytest

from loaders import InputError
from tests.loaders.test_split import numbered, numbers_of


@pytest.mark.parametrize(
    ("choice", "groups"),
    [
        ({"corpus": ["web", "news"]}, [0, 1, 2, 3]),
        ({"corpus": ("web",), "pair": [("fr", "en"), ["de", "en"]]}, [2, 3]),
        ({"corpus": ["news", "web"], "pair": ["fr", "en"]}, [1, 3]),
    ],
)
def test_lists_select_what_any_entry_does(choice, groups):
    split, numbers, *_ = numbered([5, 4, 3, 2])
    view = split.select(**choice)
    assert numbers_of(view) == np.flatnonzero(np.isin(numbers, groups)).tolist() and view.spans


@pytest.mark.parametrize(
    "choice", [{"corpus": ["web", "new"]}, {"pair": [("de", "en"), ("en", "de")]}, {"corpus": []}]
)
def test_one_wrong_entry_is_refused(choice):
    with pytest.raises(InputError, match="Choose from"):
        numbered([10])[0].select(**choice)


@pytest.mark.parametrize("cut", [False, True])
@pytest.mark.parametrize(
    ("where", "query"),
    [
        ({"n": {"min": 10.5, "max": 200}}, "11 <= n <= 200"),
        ({"n": 7}, "n == 7"),
        ({"n": {"not_in": [0, 2], "max": 4}}, "n in [1, 3, 4]"),
        ({"note": ["ü0", "ü200"], "n": {"min": 1}}, "n == 200"),
        ({"note": {"not_in": ["ü0"]}}, "n > 0 and n % 200 == 0"),  # a null meets nothing
        ({"n": {"in": []}}, "n < 0"),
    ],
)
def test_conditions_select_what_a_data_frame_does(numbered_corpora, cut, where, query):
    split = numbered_corpora[False, cut]["train"][::-1]
    frame = split.to_pandas()
    expected = frame[frame["corpus"] != "deu"].query(query)[["corpus", "line"]]
    found = split.select(corpus=["fra", "ces"], where=where).to_pandas()[["corpus", "line"]]
    assert found.values.tolist() == expected.values.tolist()


@pytest.mark.parametrize(
    ("where", "named"),
    [
        ({"m": 1}, "no field of this dataset. It has: n, note"),
        ({"n": {"above": 1}}, "give any of min, max, in, not_in"),
        ({"n": {"min": "1"}}, "type is integer"),
        ({"note": {"max": 1}}, "type is text"),
        ({"note": {"in": "ü0"}}, "give a list"),
        ("n > 1", "give a dict"),
    ],
)
def test_a_wrong_condition_is_refused(numbered_corpora, where, named):
    with pytest.raises(InputError, match=named):
        numbered_corpora[False, False]["train"].select(where=where)
