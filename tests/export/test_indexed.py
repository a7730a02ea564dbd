import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpusmill.export import indexed
from loaders.format.columns import Ragged


@pytest.mark.parametrize(
    ("name", "documents"),
    [
        ("fairseq/data-bin/train.en-de.de", False),
        ("fairseq/data-bin/valid.en-de.en", False),
        ("megatron/meg-gpt2-openwebtext_text_document", True),
    ],
)
def test_a_real_sample_is_written_again_byte_for_byte(shared, tmp_path, name, documents):
    index, data = ((shared / f"data/{name}.{kind}").read_bytes() for kind in ("idx", "bin"))
    (count,) = struct.unpack_from("<Q", index, 18)
    lengths = np.frombuffer(index, "<i4", count, 34 if documents else 26)
    rows = np.split(np.frombuffer(data, "<u2"), np.cumsum(lengths)[:-1])
    (eos,) = {int(row[-1]) for row in rows}
    bare = Ragged.from_rows(row[:-1] for row in rows)
    indexed.write_indexed(tmp_path / "out", [bare], eos, 50_000, documents=documents)
    assert (tmp_path / "out.idx").read_bytes() == index
    assert (tmp_path / "out.bin").read_bytes() == data


def test_ids_on_both_sides_of_16_bits_survive(tmp_path):
    rows = Ragged.from_rows([[65_535, 65_536], []])
    indexed.write_indexed(tmp_path / "out", [rows], 70_000, 70_001, documents=False)
    assert np.fromfile(tmp_path / "out.bin", "<i4").tolist() == [65_535, 65_536, 70_000, 70_000]
    assert (tmp_path / "out.idx").read_bytes()[17] == 4


def test_an_eos_past_16_bits_survives_after_narrow_ids(tmp_path):
    rows = Ragged(np.array([65_535], np.uint16), np.array([0, 1]))
    indexed.write_indexed(tmp_path / "out", [rows], 65_536, 65_537, documents=False)
    assert np.fromfile(tmp_path / "out.bin", "<i4").tolist() == [65_535, 65_536]


def test_offsets_past_32_bits_are_right(tmp_path, monkeypatch):
    monkeypatch.setattr(indexed, "BLOCK", 2)
    offsets = np.arange(6) * (2**31 - 2)
    indexed.write_index(tmp_path / "idx", [offsets], np.dtype("<i4"), documents=True)
    fields = struct.unpack("<9sQBQQ5i5q6q", (tmp_path / "idx").read_bytes())
    assert fields[3:10] == (5, 6, *[2**31 - 1] * 5)
    assert fields[10:] == (*(row * 4 * (2**31 - 1) for row in range(5)), *range(6))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.lists(st.integers(3, 999), max_size=9), max_size=12), st.integers(1, 8), st.data()
)
def test_blocks_and_runs_do_not_change_the_bytes(tmp_path_factory, rows, block, data):
    bos = data.draw(st.sampled_from([None, 0, 1]))
    whole, cut = Ragged.from_rows(rows), data.draw(st.integers(0, len(rows)))
    runs = [
        Ragged(whole.values, whole.offsets[cut:]),
        Ragged(whole.values, whole.offsets[: cut + 1]),
    ]
    out = tmp_path_factory.getbasetemp() / "blocks"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(indexed, "BLOCK", block)
        indexed.write_indexed(out, runs, 2, 1000, documents=True, bos=bos)
    start = [] if bos is None else [bos]
    ended, n = [[*start, *row, 2] for row in rows[cut:] + rows[:cut]], len(rows)
    starts = [2 * sum(map(len, ended[:row])) for row in range(n)]
    fields = b"MMIDIDX\0\0", 1, 8, n, n + 1, *map(len, ended), *starts, *range(n + 1)
    assert out.with_suffix(".idx").read_bytes() == struct.pack(f"<9sQBQQ{n}i{2 * n + 1}q", *fields)
    assert np.fromfile(out.with_suffix(".bin"), "<u2").tolist() == [i for row in ended for i in row]
