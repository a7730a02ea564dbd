import pytest

import loaders
from tests.building import build_in
from tests.segmented import SIZES, corpora


@pytest.fixture(scope="session")
def numbered_corpora(tmp_path_factory):
    """Artifacts of SIZES, by whether they have pairs, and whether they have segments."""
    return {
        (pairs, bool(mb)): loaders.load(
            build_in(tmp_path_factory.mktemp("w"), *corpora(SIZES, mb, pairs)) / "d"
        )
        for pairs in (False, True)
        for mb in (None, 0.004)
    }
