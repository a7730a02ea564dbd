import bz2
import gzip
import io
import lzma
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corpusmill.readers import compression
from loaders.errors import InputError


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def parquet():
    file = io.BytesIO()
    pq.write_table(pa.table({"t": ["Tür"]}), file)
    return file.getvalue()


PACK = {
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": lambda data: pa.compress(data, "zstd", asbytes=True),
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


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz", ".zst"])
def test_joined_streams_are_read_to_the_end(read, suffix):
    content = PACK[suffix](b"a\n") + PACK[suffix](b"b\n")
    assert read("lines", content, f"a{suffix}") == [(1, "a"), (2, "b")]


@pytest.mark.parametrize("suffix", PACK)
@pytest.mark.parametrize("harm", [lambda x: x[:-5], lambda x: x[:20], lambda x: b"plain text\n"])
def test_a_damaged_file_is_refused_by_name(read, suffix, harm):
    content = harm(PACK[suffix]("\n".join(map(str, range(999))).encode()))
    with pytest.raises(InputError, match=rf"a\{suffix} is damaged"):
        read("lines", content, f"a{suffix}")


def test_a_compressed_file_without_its_suffix_is_refused(read):
    with pytest.raises(InputError, match="A compressed file needs its suffix"):
        read("lines", gzip.compress(b"a\n"))


def test_a_zip_of_several_files_is_refused_with_their_names(read):
    with pytest.raises(InputError, match=r"a.zip holds 2 files \(x.de, x.en\)"):
        read("lines", zipped({"x.de": "a", "x.en": "b"}), "a.zip")


def test_the_last_suffix_decides_in_any_case():
    assert [compression(name) for name in ("a.GZ", "a.tar.gz", "a.gz.de")] == [".gz", ".gz", ""]
