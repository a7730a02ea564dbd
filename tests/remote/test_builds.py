"""Builds from remote files, and the commands that go back to a build's inputs."""

import gzip
import io
import json
import shutil
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

import loaders
from corpusmill.planning.freeze import plan_config
from corpusmill.preview import sampling
from corpusmill.remote import copies
from loaders.errors import InputError
from loaders.format.bucket import Bucket
from tests import s3
from tests.building import build_in, corpusmill, corpusmill_here, lines, rot, run_plan, write
from tests.pretrained import without_comparing
from tests.readers.test_ids import indexed
from tests.remote.servers import SECRET, every_service

slow = pytest.mark.slow

TEXTS = {f"raw/{n}.txt": lines([f"row {n} of a file", "said in every file"]) for n in range(5)}


def config(train, format="lines", **dataset):
    corpus = {"format": format, "lang": "en", "splits": {"train": train}}
    defaults = {"corpora": ["text"], "lang": "en", "tokenizer": {"type": "word"}}
    return {"corpora": {"text": corpus}, "datasets": {"lm": defaults | dataset}}


def said(folder, *words):
    done = corpusmill_here(*words, cwd=folder)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def refusal(folder, *words):
    done = corpusmill_here(*words, cwd=folder)
    assert done.returncode == 1
    return done.stderr


def version(folder, name="lm"):
    return loaders.load(folder / "store" / name).version


def copy_of(folder, key):
    return folder / "work/downloads/objects/s3/bucket" / key


@pytest.fixture
def built(server, tmp_path):
    server.put(TEXTS)
    build_in(tmp_path, config(f"{server.home}/raw/*.txt", clean={"dedup": True}))
    server.fetched.clear()
    return tmp_path


@slow
@every_service
def test_remote_files_give_the_version_of_their_local_copies_and_leave_no_secret(
    server, tmp_path, monkeypatch, request
):
    if server.home.startswith("gs"):
        request.getfixturevalue("google_key")
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as packed:
        packed.writestr("dev.de", "drei\n")
        packed.writestr("dev.en", "three\n")
    files = {"a/train.de.gz": gzip.compress(b"eins\nzwei\n"), "a/train.en": "one\ntwo\n"}
    files |= {"a/train.sc": "1\n2\n", "dev.zip": archive.getvalue(), "dict.txt": "eins 1\ntwo 1\n"}
    files["scores.txt"] = "1\n"
    server.put(files)
    monkeypatch.setattr(copies, "MANY_OBJECTS", 0)

    def settings(top):
        valid = {"valid": {"path": f"{top}dev.zip", "member": "dev"}}
        corpus = {"format": "parallel", "langs": ["de", "en"]}
        scored = {"fields": {"sc": "sc"}, "splits": {"train": f"{top}*/train"}}
        dataset = {"corpora": ["a", "b"], "pairs": [["de", "en"]], "tokenizer": {"type": "word"}}
        dataset |= {"dictionary": {"path": f"{top}dict.txt"}, "filter": {"max_unknown_share": 1}}
        dataset["clean"] = {"keep": {"sc": {"in": {"file": f"{top}scores.txt"}}}}
        corpora = {"a": corpus | scored, "b": corpus | {"splits": valid}}
        return {"corpora": corpora, "datasets": {"mt": dataset}}

    build_in(local := tmp_path / "local", settings(""), files)
    write(remote := tmp_path / "remote", settings(f"{server.home}/"))
    assert SECRET not in said(remote, "build")
    assert version(remote, "mt") == version(local, "mt")
    assert sorted(server.fetched) == sorted(files)
    assert any(SECRET in (login or "") for login in server.logins) or server.home.startswith("s3")
    written = (path for path in remote.rglob("*") if path.is_file())
    assert not [path for path in written if SECRET.encode() in path.read_bytes()]
    shutil.rmtree(remote / "work")
    assert "the version is confirmed" in said(remote, "rebuild", "store/mt")


def test_an_unchanged_object_is_not_fetched_again_and_rows_name_their_objects(built, server):
    assert "Nothing to be done" in said(built, "build")
    assert not server.fetched
    data = loaders.load(built / "store/lm")
    assert data.file_path("text", 3, "en") == "s3://bucket/raw/3.txt"
    dropped = said(built, "dropped", "store/lm")
    assert "s3://bucket/raw/1.txt" in dropped and "said in every file" in dropped
    server.put({"raw/2.txt": "another row\n"})
    said(built, "build")
    assert server.fetched == ["raw/2.txt"] and version(built) != data.version


@slow
def test_a_damaged_copy_is_fetched_again(built, server):
    before = version(built)
    rot(copy_of(built, "raw/1.txt"))
    copy_of(built, "raw/3.txt").touch()
    said(built, "build")
    assert server.fetched == ["raw/1.txt"] and version(built) == before


@slow
def test_planning_leaves_many_objects_to_jobs(server, tmp_path, monkeypatch):
    server.put(TEXTS)
    monkeypatch.setattr(copies, "MANY_OBJECTS", 2)
    plan = plan_config(write(tmp_path, config("s3://bucket/raw/*") | {"shard_mb": 0.3}))
    assert not server.fetched and plan.waiting == ("lm",)
    assert run_plan(plan) == ["fetch"] * 5
    assert "publish" in run_plan(plan_config(tmp_path / "config.yaml"))
    assert sorted(server.fetched) == sorted(TEXTS)


@slow
def test_a_fault_in_an_object_names_its_address(server, tmp_path):
    server.put(
        {"a.txt": b"good\nbad \xff\n", "b.txt": "version https://git-lfs.github.com/spec/v1\n"}
    )
    write(tmp_path, config("s3://bucket/a.txt"))
    for command in ("preview", "build"):
        assert "s3://bucket/a.txt, line 2" in refusal(tmp_path, command)
    write(tmp_path, config("s3://bucket/c*"))
    assert "Nothing matches s3://bucket/c*" in refusal(tmp_path, "build")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (config(f"s3://me:{SECRET}@bucket/a"), "has a login or a query"),
        (config({"url": "s3://bucket/a", "sha256": "0" * 64}), "in place of a path"),
        (config("a", dictionary={"path": f"gs://bucket/a?key={SECRET}"}), "has a login or a query"),
        (config("a", preprocess="s3://bucket/hook.py:run"), "only from the disk"),
    ],
)
def test_an_address_that_cannot_be_used_is_refused_before_any_request(
    server, tmp_path, settings, message
):
    with pytest.raises(InputError, match=message) as error:
        plan_config(write(tmp_path, settings))
    assert SECRET not in str(error.value) and not server.logins


@slow
def test_of_a_models_folder_only_the_tokenizer_is_fetched(server, tmp_path):
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({x: n for n, x in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel()
    tokenizer.add_special_tokens(["<|endoftext|>"])
    model = {"tokenizer.json": tokenizer.to_str(), "model.safetensors": "weights"}
    model["tokenizer_config.json"] = json.dumps({"eos_token": "<|endoftext|>"})
    files = {f"model/{name}": content for name, content in model.items()}
    server.put(files)
    for name, path in {"local": "./model", "remote": "s3://bucket/model"}.items():
        settings = config("raw/*", tokenizer={"type": "pretrained", "path": path})
        with without_comparing():
            build_in(tmp_path / name, settings, TEXTS | files)
    assert version(tmp_path / "remote") == version(tmp_path / "local")
    assert sorted(server.fetched) == ["model/tokenizer.json", "model/tokenizer_config.json"]
    del server.files["model/tokenizer.json"]
    assert "s3://bucket/model has no tokenizer.json" in refusal(tmp_path / "remote", "build")


@slow
def test_ids_and_their_dictionary_are_found_in_a_bucket(server, tmp_path):
    server.put(indexed("bin/train", [[4, 5, 2], [5, 2]]) | {"bin/dict.txt": "a 1\nb 1\n"})
    dictionary = {"path": "s3://bucket/bin/dict.txt"}
    store = build_in(tmp_path, config("s3://bucket/bin/t*", "fairseq", dictionary=dictionary))
    assert sorted(loaders.load(store / "lm")["train"].to_pandas()["text"]) == ["a b", "b"]
    assert sorted(server.fetched) == sorted(server.files)


@slow
def test_a_preview_fetches_only_what_it_reads_and_the_build_keeps_that(
    server, tmp_path, monkeypatch
):
    server.put({f"{n:02}.txt": lines(f"row {n} {m:03}" for m in range(100)) for n in range(64)})
    monkeypatch.setattr(sampling, "WHOLE_BYTES", 10_000)
    monkeypatch.setattr(sampling, "FETCHED_BYTES", 5000)
    write(tmp_path, config("s3://bucket/*.txt"))
    assert "read at 4 places" in said(tmp_path, "preview", "--sample", "10")
    assert len(server.fetched) == 4
    said(tmp_path, "build")
    assert sorted(server.fetched) == sorted(server.files)


@slow
def test_a_rebuild_fetches_what_it_lacks_and_refuses_other_content(built, server):
    assert "confirmed" in said(built, "rebuild", "store/lm") and not server.fetched
    shutil.rmtree(built / "work")
    message = "The input s3://bucket/raw/1.txt has changed or is gone"
    for content in (TEXTS["raw/1.txt"].upper(), "shorter"):
        server.put({"raw/1.txt": content})
        assert message in refusal(built, "rebuild", "store/lm")
    write(built, files={"kept/one": TEXTS["raw/1.txt"]})
    assert "confirmed" in said(built, "rebuild", "store/lm", "--inputs", "kept")


@slow
def test_gc_takes_a_half_fetched_file_and_fetches_no_crawl(built, server, monkeypatch):
    (half := copy_of(built, "raw/.9.txt.0123abcd.tmp")).write_text("half")
    assert "Downloads" in said(built, "gc", "--yes") and not half.exists()
    assert "Nothing to be done" in said(built, "build")
    monkeypatch.setattr(copies, "MANY_OBJECTS", 0)
    server.put({"raw/new.txt": "new\n"})
    assert "yet to fetch 1 remote file" in said(built, "gc", "--yes") and not server.fetched
    del server.files["raw/new.txt"]
    assert "Nothing to be done" in said(built, "build")


def test_snakemake_builds_2000_objects_through_a_cut_and_a_change(s3_server, connected, tmp_path):
    files = {f"crawl/{n % 2}/{n:04}.txt": f"page {n} of the crawl\n" for n in range(2000)}
    cut, changed = "crawl/0/0700.txt", "crawl/1/1999.txt"
    connected(f"http://127.0.0.1:{s3_server}")
    with s3.Proxy(s3_server) as proxy, pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_SECRET_ACCESS_KEY", s3.ENVIRONMENT["AWS_SECRET_ACCESS_KEY"])
        patch.delenv("AWS_SESSION_TOKEN")
        bucket, faults = Bucket("s3://bucket"), {cut, changed}
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(bucket.write, files, (text.encode() for text in files.values())))

        def fault(method, path):
            if (key := path.removeprefix("/bucket/")) not in faults:
                return None
            faults.remove(key)
            if key == changed:
                files[key] = "a page that was written anew\n"
                bucket.write(key, files[key].encode())
            return "cut" if key == cut else None

        def build():
            proxy.requests.clear()
            done = corpusmill("build", cwd=tmp_path, env={"AWS_ENDPOINT_URL": proxy.url})
            return done, [path.removeprefix("/bucket/") for _, path, _ in proxy.requests]

        proxy.fault = fault
        write(tmp_path, config("s3://bucket/crawl/**/*.txt"))
        done, first = build()
        assert f"s3://bucket/{changed} changed during the build" in done.stderr
        assert not (tmp_path / "store/lm").exists()
        assert any("continuation-token" in path for path in first)
        assert list((tmp_path / "work/logs/hash_inputs").iterdir())
        done, second = build()
        assert done.returncode == 0, done.stderr
        requests = Counter(path for path in first + second if path in files)
        assert requests[cut] >= 2 and requests[changed] == 2 and requests.keys() == files.keys()
        assert requests.total() <= 2002 + 8  # the failed job's threads may have had one each
        done, third = build()
        assert "Nothing to be done" in done.stderr and not files.keys() & third
        proxy.shutdown()
    build_in(tmp_path / "local", config("crawl/**/*.txt"), files)
    assert version(tmp_path) == version(tmp_path / "local")
