"""`member`: reading within a tar or a zip."""

import gzip
import io
import random
import re
import shutil
import tarfile
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import loaders
from corpusmill.readers import archives
from loaders import InputError
from tests.building import build_in, corpusmill_here, decoded, lines, parallel, single
from tests.readers.reading import corpus, tarred, texts, write, zipped

PACKINGS = {
    "a.zip": zipped,
    "a.tgz": tarred,
    "a.tar": partial(tarred, compression=""),
    "a.tar.xz": partial(tarred, compression="xz"),
}


def parquet(**columns):
    pq.write_table(pa.table(columns), buffer := io.BytesIO())
    return buffer.getvalue()


FILES = {
    "set/2.txt": "zwei\n",
    "set/10.txt.gz": gzip.compress(b"zehn\n"),
    "set/deep/3.txt": "drei\n",
    "set/._2.txt": b"\xff",
    "p/x.en": "a\nb\n",
    "p/x.sc": "1\n2\n",
    "p/w.de": "C\n",
    "p/x.de": "A\nB\n",
    "p/w.en": "c\n",
    "p/w.sc": "3\n",
    "t.csv": 'de;en\n"A\nA";a\n',
    "t.tsv": "A\ta\n",
    "t.parquet": parquet(de=["A"], en=["a"]),
    "n/n-sentences.txt": "1\tJa.\n",
}


@pytest.mark.parametrize("name", PACKINGS)
@pytest.mark.parametrize(
    ("format", "member", "keys"),
    [
        ("lines", "set/2.txt", {}),
        ("lines", "./set/*.txt", {}),
        ("lines", "**/*.txt", {}),
        ("documents", "set", {}),
        ("parallel", "p/x", {}),
        ("parallel", "p/*", {"fields": {"score": "sc"}}),
        ("csv", "*.csv", {"columns": {"de": "de", "en": "en"}}),
        ("tsv", "t.tsv", {"columns": {"de": 0, "en": 1}}),
        ("parquet", "t.parquet", {"columns": {"de": "de", "en": "en"}}),
        ("leipzig", "n", {}),
    ],
)
def test_members_read_as_the_unpacked_files_do(tmp_path, name, format, member, keys):
    write(tmp_path / "unpacked", FILES)
    write(tmp_path, {name: PACKINGS[name](FILES)})
    expected = texts(corpus(format, member, **keys), tmp_path / "unpacked")
    assert texts(corpus(format, {"path": name, "member": member}, **keys), tmp_path) == expected
    assert expected


def test_each_side_may_be_a_member_of_its_own_archive(tmp_path):
    write(tmp_path, {"a.tgz": tarred({"./src": "A\n"}), "b.zip": zipped({"ref": "a\n", "x": ""})})
    sides = {"de": {"path": "a.tgz", "member": "src"}, "en": {"path": "b.zip", "member": "ref"}}
    assert texts(corpus("parallel", sides), tmp_path) == [("A", "a")]


@pytest.mark.parametrize("name", ["a.zip", "a.tgz"])
@pytest.mark.parametrize(("format", "member"), [("lines", "Toy.de"), ("parallel", "Toy")])
def test_an_archive_without_member_lists_them_and_the_cure_works(tmp_path, name, format, member):
    write(tmp_path, {name: PACKINGS[name]({"Toy.de": "A\n", "Toy.en": "a\n"})})
    with pytest.raises(InputError, match=rf"{name} is an archive.*'Toy.de', 'Toy.en'.*`member`"):
        texts(corpus(format, name), tmp_path)
    with pytest.raises(InputError, match=r"has no member 'toy.*'Toy.de', 'Toy.en'"):
        texts(corpus(format, {"path": name, "member": "toy"}), tmp_path)
    assert texts(corpus(format, {"path": name, "member": member}), tmp_path)[0][0] == "A"


PLAIN = tarred({"a.txt": "a\n", "b.txt": "b\n"}, "")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tar", PLAIN[:1024], "a.tar is damaged, cut short"),
        ("a.tar", PLAIN[:1030] + b"X" + PLAIN[1031:], "a.tar is damaged"),
        ("a.tar", PLAIN + PLAIN, "other bytes follow"),
        ("a.tgz", gzip.compress(PLAIN)[:-3], "a.tgz is damaged"),
        ("a.zip", zipped({"a.txt": "a"})[:-9], "a.zip is damaged"),
        ("a.tgz", tarred([("a.txt", "a"), ("a.txt", "b")]), "'a.txt' is there twice"),
        ("a.tgz", tarred({"b": "b", "a.txt": Path("b")}), "'a.txt' is a link"),
        ("a.tgz", tarred({"a.txt.zip": zipped({"a": "a"})}), "is an archive itself"),
        ("a.tgz", tarred({"a.txt": b"a\n\xff\n"}), "a.tgz/a.txt, line 2: this is not utf-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_archive_is_refused_by_cause(tmp_path, name, content, message):
    write(tmp_path, {name: content})
    with pytest.raises(InputError, match=re.escape(message)):
        texts(corpus("lines", {"path": name, "member": "*.txt"}), tmp_path)


@pytest.mark.parametrize("max_rows", [None, 130])
def test_a_shuffled_tar_is_read_in_one_pass_and_gives_the_folders_version(
    tmp_path, monkeypatch, max_rows
):
    numbers = random.Random(0).sample(range(60), 60)
    files = {f"d/{n:02}.txt": lines(f"row {n} {k}" for k in range(n % 7)) for n in numbers}
    config = single({"type": "word"}) | {"shard_mb": 0.0005}
    config["corpora"]["text"] |= {"splits": {"train": "d/*.txt"}, "max_rows": max_rows}
    unpacked = loaders.load(build_in(tmp_path / "plain", config, files) / "lm")

    passes, real = [], archives.tar_members
    monkeypatch.setattr(archives, "tar_members", lambda *x: passes.append(x) or real(*x))
    config["corpora"]["text"]["splits"] = {"train": {"path": "a.tgz", "member": "d/*.txt"}}
    packed = loaders.load(build_in(tmp_path, config, {"a.tgz": tarred(files)}) / "lm")
    assert packed.version == unpacked.version
    assert len(passes) == 2  # for the list of members, and for their rows


def test_members_are_named_in_records_and_found_again_after_a_move(tmp_path):
    config, _ = parallel({"toy": {"train": [{"de": "", "en": ""}]}}, [["de", "en"]])
    config["corpora"]["toy"]["splits"] = {
        x: {"path": "raw/a.tgz", "member": x} for x in ("train", "test")
    }
    files = {"train.en": "a\nb\n", "test.de": "C\n", "train.de": "A\n\n", "test.en": "c\n"}
    data = loaders.load(build_in(tmp_path, config, {"raw/a.tgz": tarred(files)}) / "mt")
    assert decoded(data, "train") == [("A", "a")] and len(data["test"]) == 1
    assert "a.tgz/train.de" in corpusmill_here("dropped", "store/mt", cwd=tmp_path).stdout
    shutil.move(tmp_path / "raw", tmp_path / "moved")
    again = corpusmill_here("rebuild", "store/mt", "--inputs", "moved", cwd=tmp_path)
    assert "confirmed" in again.stdout, again.stderr


@pytest.mark.parametrize("name", PACKINGS)
def test_a_git_lfs_pointer_is_not_taken_for_a_damaged_archive(tmp_path, name):
    write(tmp_path, {name: f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\n"})
    for train in (name, {"path": name, "member": "a"}):
        with pytest.raises(InputError, match=f"{name} is only a Git LFS pointer.*`git lfs pull`"):
            texts(corpus("parallel", train), tmp_path)


def test_a_plain_tar_is_refused_wherever_it_is_cut_before_its_end(tmp_path):
    whole = tarred({f"{n}.txt": f"row {n}\n" for n in range(10)}, "")
    for size in range(256, 10 * 1024 + 1, 256):
        write(tmp_path, {f"{size}.tar": whole[:size]})
        with pytest.raises(InputError, match="is damaged, cut short"):
            texts(corpus("lines", {"path": f"{size}.tar", "member": "*.txt"}), tmp_path)


@pytest.mark.parametrize(
    ("kind", "size", "message"),
    [
        (tarfile.GNUTYPE_LONGNAME, 2 * 10**9, "a header claims 2,000,000,000 bytes"),
        (tarfile.XHDTYPE, 2 * 10**9, "a header claims 2,000,000,000 bytes"),
        (tarfile.REGTYPE, -512, "a header claims -512 bytes|invalid offset"),
        (tarfile.REGTYPE, 2**60, "unexpected end of data"),
    ],
)
def test_a_size_that_a_tar_only_claims_is_refused(tmp_path, kind, size, message):
    header = tarfile.TarInfo("a.txt")
    header.type, header.size = kind, size
    write(tmp_path, {"a.tgz": gzip.compress(header.tobuf(tarfile.GNU_FORMAT) + bytes(2048))})
    with pytest.raises(InputError, match=rf"a\.tgz is damaged.*({message})"):
        texts(corpus("lines", {"path": "a.tgz", "member": "a.txt"}), tmp_path)
