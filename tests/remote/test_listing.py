"""A remote name stands for the files that it would on a disk."""

import random
from pathlib import Path

import pytest

from corpusmill.readers.locating import Places
from corpusmill.readers.paths import Tree
from corpusmill.remote.addresses import Address, naming_objects
from loaders.errors import InputError
from tests.building import write
from tests.remote.servers import SECRET, every_service, on_the_hub

NAMES = [
    *("a.txt", "b.txt.gz", "ab.md", ".hidden.txt", "_SUCCESS", "[x].txt", "sp ace+%41#é.txt"),
    *("d/a.txt", "d/b.txt", "d/_temporary/a.txt", "d/e/a.txt", "d/.git/a.txt", "d2/a.txt"),
    *("y=1/m=1/a.txt", "y=2/m=1/a.txt"),
]
PARTS = ["*", "**", "*.txt", "?.txt", "[ab]*", "d", "d*", "e", "a.txt", "b.txt", "y=?", "m=1", ".*"]


def found(name, base, places=None):
    """Return the files of a name, relative to the top, or None if it is refused."""
    places = places or Places(Tree(base), base / ".cache")
    try:
        files = places.files(name, folders=True)
    except InputError:
        return None
    return [file.removeprefix(places.tree_of(Path(file)).root) for file in files]


@pytest.mark.slow
@every_service
def test_names_globs_and_folders_find_what_they_do_on_a_disk(server, tmp_path):
    files = dict.fromkeys(NAMES, "x")
    write(tmp_path / "disk", files=files)
    server.put(files)
    draw, places = random.Random(server.home), Places(Tree(tmp_path), tmp_path)
    names = ["/".join(draw.choices(PARTS, k=draw.randint(1, 3))) for _ in range(150)]
    names += ["", "d/", "d*/", "[x].txt", "sp ace+%41#é.txt", "y=?/m=1/*", "gone/*", "a.txt/*"]
    # Python's glob gives a file for `FILE/**` in some releases, and a broken link in others.
    names = [name for name in names if not name.endswith(("txt/**", "*/**"))]
    results = [found(name or ".", tmp_path / "disk") for name in names]
    assert sum(map(bool, results)) > 30
    for number, (name, expected) in enumerate(zip(names, results, strict=True)):
        # Some start from nothing, and the others from all that was listed before.
        shared = places if number % 12 else None
        assert found(f"{server.home}/{name}", tmp_path, shared) == expected, name
    assert not server.fetched


def test_only_what_can_match_is_listed_and_only_once(server, tmp_path):
    server.put({f"crawl/{x}-{n}/{y}/0.gz": "" for x in "ab" for n in "12" for y in ("wet", "warc")})
    files = found("s3://bucket/crawl/a-*/wet/*.gz", tmp_path)
    assert files == ["crawl/a-1/wet/0.gz", "crawl/a-2/wet/0.gz"]
    plain = [prefix for prefix in server.listed if "*" not in prefix]
    assert plain == ["crawl/a-", "crawl/a-1/wet/", "crawl/a-2/wet/"]


@pytest.mark.slow
def test_the_markers_of_folders_are_no_files(server, tmp_path):
    server.put({"d": "", "d/": "", "d/empty/": "", "d/a.txt": "x"})
    assert found("s3://bucket/d", tmp_path) == found("s3://bucket/**", tmp_path) == ["d/a.txt"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "name", "message"),
    [
        (["d//a.txt"], "d", "s3://bucket/d/ has an empty part"),
        (["d/../a.txt"], "d/.*/a.txt", r"s3://bucket/d/\.\./a.txt has an empty part, `.` or `..`"),
        (["d", "d/a.txt"], "d", "s3://bucket/d is both an object and a folder"),
        (["a.txt"], "b.txt", "s3://bucket/b.txt does not exist, plain or compressed"),
        (["a.txt"], "b*", r"Nothing matches s3://bucket/b\*"),
    ],
)
def test_a_name_without_a_clear_file_is_refused(server, tmp_path, files, name, message):
    server.put(dict.fromkeys(files, "x"))
    with pytest.raises(InputError, match=message):
        Places(Tree(tmp_path), tmp_path).files(f"s3://bucket/{name}", folders=True)


@pytest.mark.slow
@every_service
def test_a_wrong_bucket_or_repository_gets_one_message(server, tmp_path):
    with pytest.raises(InputError, match=f"^Cannot use {server.home}x/.*Check the address"):
        Places(Tree(tmp_path), tmp_path).files(f"{server.home}x/a.txt")


@pytest.mark.slow
@on_the_hub
@pytest.mark.parametrize(
    "home", ["hf://owner/name", "hf://datasets/owner/name@refs/convert/parquet"]
)
def test_a_model_and_a_revision_can_be_named(server, tmp_path, home):
    server.put({"d/a.txt": "x"})
    (file,) = Places(Tree(tmp_path), tmp_path).files(f"{home}/d/*")
    with pytest.raises(InputError) as refusal, naming_objects(tmp_path):
        raise InputError(file)
    assert Address.parse(str(refusal.value)) == Address.parse(f"{home}/d/a.txt")


@pytest.mark.parametrize(
    ("url", "message"),
    [
        (f"s3://key:{SECRET}@bucket/a", "has a login or a query"),
        (f"s3://key:a/{SECRET}@bucket/a", "has a login or a query"),
        (f"gs://bucket/a?X-Goog-Signature={SECRET}", "has a login or a query"),
        (f"hf://{SECRET}@datasets/owner/name/a", "has a login or a query"),
        ("s3://buck*/a", "Only PATH may be a glob"),
        ("s3://../a", "is no address"),
        ("hf://datasets/name", "is no address"),
        ("hf://buckets/owner/name/a", "is no address"),
        ("s3://bucket/a/../b", "has an empty part"),
    ],
)
def test_a_faulty_address_is_refused_and_no_secret_is_shown(url, message):
    with pytest.raises(InputError, match=message) as refusal:
        Address.parse(url)
    assert SECRET not in str(refusal.value)
