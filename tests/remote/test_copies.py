"""Fetching: whole, of one state, only once, and with no secret in what is said."""

import logging
import random
from pathlib import Path

import pytest

from corpusmill.readers.locating import Places
from corpusmill.readers.paths import Tree
from corpusmill.remote import copies
from corpusmill.remote.buckets import GoogleBucket
from corpusmill.remote.copies import FetchNote, MuchToFetchError, fetch, fetch_if_little
from loaders.errors import InputError
from loaders.format import bucket
from loaders.format.manifest import digest
from tests.remote.servers import SECRET, every_service, on_google, on_the_hub

pytestmark = pytest.mark.slow

CONTENT = random.Random(0).randbytes(2500)


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(bucket, "_PART_BYTES", 1000)


def listed(server, folder):
    places = Places(Tree(folder), folder)
    return places.objects(map(Path, places.files(f"{server.home}/*")))


def contents(objects):
    return {path.name: path.read_bytes() for path in objects}


def files_in(folder):
    return [path for path in (folder / "objects").rglob("*") if path.is_file()]


@every_service
def test_only_what_is_new_or_has_changed_is_fetched(server, tmp_path):
    server.put({"a": CONTENT, "even": CONTENT[:2000], "empty": b"", "sp ace+%41#é": b"1"})
    fetch(objects := listed(server, tmp_path))
    assert contents(objects) == server.files
    assert all(FetchNote.of(path).blake3 == digest(path) for path in objects)
    assert len(files_in(tmp_path)) == 2 * len(objects)  # each with its note
    server.fetched.clear()
    server.put({"even": CONTENT[500:], "new": b"2"})
    fetch(objects := listed(server, tmp_path))
    assert contents(objects) == server.files and set(server.fetched) == {"even", "new"}


@every_service
def test_a_cut_connection_is_taken_up_again_and_no_signature_is_logged(
    server, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr("huggingface_hub.file_download.time.sleep", lambda seconds: None)
    logging.getLogger("huggingface_hub").addHandler(caplog.handler)
    faults = iter(["cut", "cut"])
    server.put({"a": CONTENT})
    server.before = lambda key: next(faults, None)
    try:
        fetch(objects := listed(server, tmp_path))
    finally:
        logging.getLogger("huggingface_hub").removeHandler(caplog.handler)
    warnings = [x.getMessage() for x in caplog.records if x.levelno >= logging.WARNING]
    assert contents(objects) == server.files and next(faults, None) is None
    assert warnings and SECRET not in "".join(warnings)


@pytest.mark.parametrize("server", ["s3", "gs"], indirect=True)
@pytest.mark.parametrize("new", [CONTENT[::-1], None], ids=["rewritten", "deleted"])
def test_an_object_that_changes_between_two_parts_leaves_no_copy(server, tmp_path, new):
    server.put({"a": CONTENT})
    objects = listed(server, tmp_path)
    server.before = lambda key: server.files.update(a=new) if server.fetched else None
    with pytest.raises(InputError, match=f"^{server.home}/a changed during the build. Build again"):
        fetch(objects)
    assert not files_in(tmp_path)


@on_the_hub
def test_a_later_commit_does_not_reach_a_listed_file(server, tmp_path):
    server.put({"a": "first"})
    objects = listed(server, tmp_path)
    server.put({"a": "later"})
    fetch(objects)
    assert contents(objects) == {"a": b"first"} and f"Bearer {SECRET}" in server.logins


@every_service
def test_a_refusal_names_the_object_and_no_secret(server, tmp_path):
    server.put({"a": "x"})
    server.before = lambda key: 403
    with pytest.raises(InputError, match=f"^Cannot use {server.home}/a: ") as refusal:
        fetch(listed(server, tmp_path))
    assert SECRET not in str(refusal.value) and not files_in(tmp_path)


@on_google
def test_google_gets_its_own_token_or_none_but_never_amazons_keys(server, tmp_path, request):
    server.put({"a": "x"})
    fetch(listed(server, tmp_path / "public"))
    assert server.logins == {None}
    request.getfixturevalue("google_key")
    server.before = lambda key: 403 if key == "a" and len(server.logins) == 1 else None
    fetch(objects := listed(server, tmp_path / "private"))  # a refusal has the keys sought again
    assert contents(objects) == {"a": b"x"} and server.logins == {None, f"Bearer {SECRET}"}


@on_google
def test_faulty_credentials_of_googles_get_one_message(server, google_key, tmp_path):
    server.before = lambda key: key == "token"
    with pytest.raises(InputError, match=r"Google gave no token .*invalid_grant"):
        listed(server, tmp_path)
    google_key.write_text(SECRET)
    GoogleBucket(server.home).forget_client()
    with pytest.raises(InputError, match=r"key\.json, which is missing or holds no credentials"):
        listed(server, tmp_path)


def test_much_is_left_to_jobs(server, tmp_path, monkeypatch):
    monkeypatch.setattr(copies, "MANY_OBJECTS", 2)
    server.put(dict.fromkeys("ab", "x"))
    fetch_if_little(listed(server, tmp_path))
    server.put(dict.fromkeys("cde", "x"))
    with pytest.raises(MuchToFetchError) as much:
        fetch_if_little(listed(server, tmp_path))
    assert [path.name for path in much.value.objects] == list("cde") and len(server.fetched) == 2
