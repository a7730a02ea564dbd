import bz2
import gzip
import io
import lzma
import random
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xxhash

from corpusmill import readers
from corpusmill.readers import compression, streams
from loaders.errors import InputError
from tests.readers.reading import corpus, zipped


def zstd(data):
    """With the checksum that the `zstd` command writes and Arrow leaves out."""
    frame = bytearray(pa.compress(data, "zstd", asbytes=True))
    frame[4] |= 4
    return bytes(frame) + xxhash.xxh64_intdigest(data).to_bytes(8, "little")[:4]


def parquet():
    file = io.BytesIO()
    pq.write_table(pa.table({"t": ["Tür"]}), file)
    return file.getvalue()


PACK = {
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": zstd,
    ".zip": lambda data: zipped({"raw/": "", "raw/a": data, "__MACOSX/raw/._a": "x"}),
}
TMX = '<tmx><body><tu><tuv xml:lang="de"><seg>Tür</seg></tuv></tu></body></tmx>'
SAMPLES = {
    "lines": ("Tür\n".encode(), {}),
    "documents": ("Tür".encode(), {}),
    "leipzig": ("1\tTür\n".encode(), {}),
    "tsv": ("x\tTür\n".encode(), {"columns": {"de": 1}}),
    "csv": ("x,Tür\n".encode(), {"columns": {"de": 1}}),
    "jsonl": ('{"t": "Tür"}\n'.encode(), {"columns": {"de": "t"}}),
    "parquet": (parquet(), {"columns": {"de": "t"}}),
    "tmx": (TMX.encode(), {"langs": ["de"]}),
}


@pytest.mark.parametrize("suffix", PACK)
@pytest.mark.parametrize("format", SAMPLES)
def test_every_format_reads_every_compression(read, format, suffix):
    content, keys = SAMPLES[format]
    assert read(format, PACK[suffix](content), f"a{suffix}", **keys) == [(1, "Tür")]


joinable = pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz", ".zst"])
WORDS = ["eins", "zwei", "drei"]


def three_streams(format, suffix):
    """Each holds a row. A Leipzig archive's second and third start inside its sentences."""
    if format == "lines":
        return [PACK[suffix](f"{word}\n".encode()) for word in WORDS]
    text, buffer = "".join(f"1\t{word}\n" for word in WORDS).encode(), io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        member = tarfile.TarInfo("a/a-sentences.txt")
        member.size = len(text)
        archive.addfile(member, io.BytesIO(text))
    tar = buffer.getvalue()
    return [PACK[suffix](piece) for piece in (tar[:519], tar[519:526], tar[526:])]


@pytest.fixture(params=["lines", "leipzig"])
def joined(request, tmp_path, suffix):
    """Three streams, and a function from a file's bytes to its rows, or to None if refused."""
    path = tmp_path / f"a.tar{suffix}"

    def words(content):
        path.write_bytes(content)
        try:
            blocks = readers.read(corpus(request.param, path.name), {"data": path}, ["de"])
            return [word for block in blocks for word in block.texts[0].to_pylist()]
        except InputError as error:
            assert path.name in str(error)
            return None

    return three_streams(request.param, suffix), words


@joinable
def test_joined_streams_are_read_to_the_end(joined, any_block_size, suffix):
    streams, words = joined
    empty = PACK[suffix](b"")
    assert words(b"".join(streams)) == words(empty + empty.join(streams) + empty) == WORDS


@joinable
@pytest.mark.parametrize("zeros", [4, 200_000])
def test_padding_is_passed_over_where_the_format_has_it(joined, suffix, zeros):
    streams, words = joined
    expected = WORDS if suffix in (".gz", ".xz") else None
    assert words(bytes(zeros).join(streams)) == expected
    assert words(b"".join(streams) + bytes(zeros)) == expected


@joinable
@pytest.mark.parametrize("garbage", [b"\n", b"\0\0\0\0x", b"<html>Not found</html>"])
def test_other_bytes_after_a_stream_are_refused(joined, garbage):
    streams, words = joined
    assert words(b"".join(streams) + garbage) is None
    assert words(garbage.join(streams)) is None


@joinable
def test_a_cut_is_refused_unless_it_leaves_a_whole_file(joined, request):
    streams, words = joined
    content = b"".join(streams)
    read = [rows for at in range(len(content)) if (rows := words(content[:at])) is not None]
    assert read == ([] if "leipzig" in request.node.name else [WORDS[:1], WORDS[:2]])


@joinable
def test_damage_to_any_stream_never_loses_a_row(joined, suffix):
    streams, words = joined
    content, rng = b"".join(streams), random.Random(6)
    for at in range(len(content)):
        harmed = bytearray(content)
        harmed[at] ^= 1 << rng.randrange(8)
        assert words(harmed) in (None, WORDS)
    for at, stream in enumerate(streams):
        for harmed in b"?" + stream[1:], stream[:-1], stream[: len(stream) // 2]:
            assert words(b"".join([*streams[:at], harmed, *streams[at + 1 :]])) is None


@joinable
def test_a_stream_may_be_longer_than_any_buffer(read, suffix):
    lines = [random.Random(n).randbytes(100).hex() for n in range(1000)]
    stream = PACK[suffix]("".join(f"{line}\n" for line in lines).encode())
    assert read("lines", stream * 2, f"a{suffix}") == list(enumerate(lines * 2, 1))


@pytest.mark.parametrize("suffix", PACK)
@pytest.mark.parametrize(
    "harm", [lambda x: x[:-5], lambda x: x[:20], lambda x: b"plain text\n", lambda x: b""]
)
def test_a_damaged_file_is_refused_by_name(read, suffix, harm):
    content = harm(PACK[suffix]("\n".join(map(str, range(999))).encode()))
    with pytest.raises(InputError, match=rf"a\{suffix} is damaged"):
        read("lines", content, f"a{suffix}")


def test_a_compressed_file_without_its_suffix_is_refused(read):
    with pytest.raises(InputError, match="A compressed file needs its suffix"):
        read("lines", gzip.compress(b"a\n"))


def test_a_zip_of_several_files_is_refused_with_their_names(read):
    with pytest.raises(InputError, match=r"a.zip is an archive, which holds 'x.de', 'x.en'"):
        read("lines", zipped({"x.de": "a", "x.en": "b"}), "a.zip")


def test_the_last_suffix_decides_in_any_case():
    assert [compression(name) for name in ("a.GZ", "a.tar.gz", "a.gz.de")] == [".gz", ".gz", ""]


def test_zstd_with_its_longest_window_is_read(read):
    packer = streams.zstd.ZstdCompressor(options={streams.zstd.CompressionParameter.window_log: 31})
    content = packer.compress(b"a\nb\n") + packer.flush()
    assert content[5] >> 3 == 31 - 10, "the frame asks for that window"
    assert read("lines", content, "dump.zst") == [(1, "a"), (2, "b")]
