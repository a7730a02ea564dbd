import numpy as np

from corpusmill.store.npy import NpyFile


def test_values_past_two_to_the_32_land_where_they_belong(tmp_path):
    column = NpyFile(tmp_path / "ids.npy", np.dtype("<u2"), 2**32 + 9)  # a sparse file
    column.write(2**32 + 7, np.array([65_535, 1]))
    assert np.load(tmp_path / "ids.npy", "r")[-3:].tolist() == [0, 65_535, 1]
