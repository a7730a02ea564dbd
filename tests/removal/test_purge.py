"""`corpusmill purge` deletes all that holds a blocked row, and nothing else."""

import secrets
import shutil

import numpy as np
import pytest

import loaders
from corpusmill.planning.freeze import plan_config
from loaders.format.bucket import Bucket
from tests import chats, preferences, s3
from tests.building import ROOT, build_in, corpusmill_here, write
from tests.leaks.searching import found_in
from tests.removal.pages import NAME, SECRET, config, files, page, run

pytestmark = pytest.mark.slow

BYTELEVEL = {"type": "bytelevel", "vocab_size": 300}
WORDS = ["Zebulon", "ZEBULON", "Quaxley", "Vexford"]


def every_file(folder):
    return {str(x.relative_to(folder)): x.read_bytes() for x in folder.rglob("*") if x.is_file()}


def holding(folder, id_runs):
    """Return the files that have one of the words, or one of these runs of ids in any width."""
    needles = [np.array(ids, kind).tobytes() for ids in id_runs for kind in ("<u2", "<u4", "<i8")]
    by_ids = {name for name, x in every_file(folder).items() if any(n in x for n in needles)}
    return by_ids.union(*found_in(folder, WORDS).values())


def ids_around_the_name(data):
    (hit,) = data["train"].search(NAME).itertuples()
    return data["train"][hit.index]["text"][hit.start - 3 : hit.start + 12].tolist()


@pytest.fixture
def bucket(s3_server, monkeypatch):
    endpoint = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{s3_server}"}
    for name, value in (s3.ENVIRONMENT | endpoint).items():
        monkeypatch.setenv(name, value)
    return Bucket(f"s3://{s3.BUCKET}/{secrets.token_hex(4)}")


def mirrored(bucket, folder):
    shutil.rmtree(folder, ignore_errors=True)
    write(folder, None, {key: bucket.read(key) for key in bucket.every_key()})
    return folder


def test_afterwards_neither_the_text_nor_its_ids_are_in_the_store_the_work_folder_or_the_bucket(
    tmp_path, bucket
):
    project, id_runs = tmp_path / "project", []
    renumbered = {"tokenizer": BYTELEVEL, "dictionary": {"min_count": 1}, "keep_text": True}
    for tag, keys in {"words": {}, "bytes": renumbered}.items():
        store = build_in(project, config(**keys), files())
        id_runs.append(ids_around_the_name(loaders.load(store / "web")))
        run(project, "tag", "store/web", tag)
        run(project, "push", "store/web", bucket.url)
    run(project, "search", "store/web", NAME, "--block", "blocked.txt")
    build_in(project, config("blocked.txt", tokenizer=BYTELEVEL))
    for name in ("web", "other"):
        run(project, "push", f"store/{name}", bucket.url)
    places = [store, project / "work", mirrored(bucket, tmp_path / "mirror")]
    assert all(holding(place, id_runs) for place in places)
    before = list(map(every_file, places))

    listed = run(project, "purge", "blocked.txt")
    assert "Would delete 2 of 4 versions" in listed
    assert "the tag words goes too" in listed and "the tag bytes goes too" in listed
    assert "  train.jsonl: lines 5, 40, 41\n  valid.jsonl: line 2\n" in listed
    assert "the tag words goes too" in run(project, "purge", "blocked.txt", bucket.url)
    wrong = {".": store, f"{bucket.url}/web": bucket.url, f"s3://{s3.BUCKET}": "s3://"}
    for place, cure in wrong.items():
        assert (
            f"such as {cure}" in corpusmill_here("purge", "blocked.txt", place, cwd=project).stderr
        )
    mirrored(bucket, places[2])
    assert list(map(every_file, places)) == before

    assert "Deleted 2 of 4 versions" in run(project, "purge", "blocked.txt", "--yes")
    write(project, None, files(with_secret=False))  # so the bucket's rows are known by ids alone
    assert "Deleted 2 of 4" in run(project, "purge", "blocked.txt", bucket.url, "--yes")
    mirrored(bucket, places[2])
    assert [holding(place, id_runs) for place in places] == [set()] * 3
    for name in ("web", "other"):
        run(project, "verify", f"store/{name}")
        pushed = loaders.load(f"{bucket.url}/{name}", tmp_path / "stage")
        assert pushed == loaders.load(store / name) and pushed["train"].search("river").size
    assert not list(store.glob("web/tags/*")) and not list(places[2].glob("web/tags/*"))
    for place in ("store", bucket.url):
        assert run(project, "purge", "blocked.txt", place).startswith("Found no blocked row")

    build_in(project, None)
    assert [holding(place, id_runs) for place in places[:2]] == [set()] * 2


def test_only_what_holds_a_blocked_row_goes(tmp_path):
    store = build_in(tmp_path, config(), files())
    data = loaders.load(store / "web")
    segments = {x.name: x.read_bytes() for x in (store / ".segments").glob("*.safetensors")}
    ids = np.array(data.tokenizers["text"].encode("lives at Vexford Wharf"), "<u2").tobytes()
    with_row = {name for name, x in segments.items() if ids in x or b"ZEBULON" in x}
    run(tmp_path, "search", "store/web", NAME, "--block", "blocked.txt")
    said = run(tmp_path, "purge", "blocked.txt", "--yes")
    assert "a program has it loaded" in said and "it is the last build" in said
    left = {path.name for path in (store / ".segments").glob("*.safetensors")}
    assert left == segments.keys() - with_row and len(left) > len(with_row) > 1
    assert not data.path.exists()
    only_other = config()
    del only_other["datasets"]["web"]
    assert not plan_config(write(tmp_path, only_other)).pending()
    build_in(tmp_path, config("blocked.txt"))
    assert SECRET not in loaders.load(store / "web")["train"].to_pandas().text.tolist()


def test_a_version_that_cannot_be_read_is_named_and_stays(tmp_path):
    store = build_in(tmp_path, config(), files())
    run(tmp_path, "search", "store/web", NAME, "--block", "blocked.txt")
    other = loaders.load(store / "other").path
    (other / "splits/train/classes.npy").unlink()
    done = corpusmill_here("purge", "blocked.txt", "--yes", cwd=tmp_path)
    assert done.returncode == 1 and f"other@{other.name} was not searched" in done.stderr
    assert other.exists() and "Deleted 1 of 1 version" in done.stdout
    for words in (["missing.txt"], ["blocked.txt", "store/other"], ["blocked.txt", "nowhere"]):
        assert corpusmill_here("purge", *words, cwd=tmp_path).returncode == 1


def test_the_copy_of_a_remote_input_goes_and_its_address_is_named(tmp_path, bucket):
    bucket.write("train.jsonl", files()["train.jsonl"].encode())
    settings = config()
    settings["corpora"]["pages"]["splits"] = {"train": f"{bucket.url}/train.jsonl"}
    build_in(tmp_path, settings, files())
    run(tmp_path, "search", "store/web", NAME, "--block", "blocked.txt")
    said = run(tmp_path, "purge", "blocked.txt", "--yes")
    assert f"{bucket.url}/train.jsonl: lines 5, 40, 41" in said
    assert not holding(tmp_path / "work", []) and bucket.every_key() == ["train.jsonl"]
    assert len(loaders.load(build_in(tmp_path, settings) / "web")["train"]) == 59


def test_each_object_that_an_earlier_purge_left_to_no_version_is_named(tmp_path, bucket):
    build_in(tmp_path, config(), files())
    run(tmp_path, "push", "store/web", bucket.url)
    run(tmp_path, "search", "store/web", NAME, "--block", "blocked.txt")
    run(tmp_path, "purge", "blocked.txt", bucket.url, "--yes")
    said = run(tmp_path, "purge", "blocked.txt", bucket.url)
    named = [line.strip() for line in said.splitlines() if line.startswith("  ")]
    assert named == sorted(bucket.every_key()) and len(named) > 1


def test_rows_are_followed_through_the_parts_of_a_file_an_edit_and_a_hook(tmp_path):
    hook = {"hook.py": "def backwards(text, lang):\n    return ' '.join(text.split()[::-1])\n"}
    keys = {"preprocess": "hook.py:backwards", "edit": {"dedup_lines": True}}
    build_in(tmp_path, config(**keys) | {"shard_mb": 0.005}, files() | hook)
    run(tmp_path, "search", "store/web", "Quaxley Zebulon", "--block", "blocked.txt")
    build_in(tmp_path, config("blocked.txt") | {"shard_mb": 0.005})
    texts = set((tmp_path / "work/concatenate").iterdir())
    said = run(tmp_path, "purge", "blocked.txt", "--yes")
    assert "Deleted 1 of 3 versions" in said and "train.jsonl: lines 5, 40, 41" in said
    assert not holding(tmp_path / "work", []) and not holding(tmp_path / "store", [])
    assert len(texts - set((tmp_path / "work/concatenate").iterdir())) == 3 < len(texts) - 2


@pytest.mark.parametrize("side", ["source", "good", "bad"])
def test_each_side_of_a_preference_is_purged(tmp_path, side):
    rows = [{"source": page(n), "good": page(n + 10), "bad": page(n + 20)} for n in range(3)]
    rows[1][side] = SECRET
    build_in(tmp_path, preferences.pair_votes(), {"train.jsonl": chats.jsonl(rows)})
    run(tmp_path, "search", "store/dpo", NAME, "--block", "blocked.txt")
    store = build_in(tmp_path, preferences.pair_votes(clean={"block": "blocked.txt"}))
    assert "Deleted 1 of 2 versions" in run(tmp_path, "purge", "blocked.txt", "--yes")
    assert not holding(tmp_path / "work", []) and not holding(store, [])
    assert len(loaders.load(store / "dpo")["train"]) == 2


def test_a_version_that_stays_is_named_if_its_vocabulary_may_have_the_words(tmp_path):
    settings, short = config(), {"max_len": 61, "max_unknown_share": 1}
    web, reused = settings["datasets"]["web"], {"type": "artifact", "path": "store/web"}
    settings["datasets"]["short"] = web | {"filter": short}
    settings["datasets"]["arm"] = web | {"filter": short, "tokenizer": reused}
    del settings["corpora"]["pages"]["splits"]["valid"]
    build_in(tmp_path, settings, files())
    store = build_in(tmp_path, None)  # `arm` can be planned only now
    run(tmp_path, "search", "store/web", NAME, "--block", "blocked.txt")
    said = run(tmp_path, "purge", "blocked.txt", "--yes")
    named = {line.partition("@")[0] for line in said.splitlines() if " stays, " in line}
    assert named == {name.partition("/")[0] for name in holding(store, [])} == {"short", "arm"}
    assert said.count(" stays, ") == 2


def test_a_version_that_only_its_changed_ids_tell_of_is_named(tmp_path):
    hook = {"hook.py": "def start(text, lang):\n    return ' '.join(text.split()[:35])\n"}
    store = build_in(tmp_path, config(preprocess="hook.py:start"), files() | hook)
    older = (store / "web/last").read_text().strip()
    build_in(tmp_path, config())
    run(tmp_path, "search", "store/web", NAME, "--block", "blocked.txt")
    write(tmp_path, None, files(with_secret=False))
    shutil.rmtree(tmp_path / "work")
    assert f"web@{older} may still hold a blocked row" in run(tmp_path, "purge", "blocked.txt")


@pytest.mark.parametrize("name", ["format1/store/mt", "format2/store/cleaned_segments"])
def test_a_version_of_an_older_release_is_purged_by_its_ids(tmp_path, name):
    dataset = shutil.copytree(ROOT / "tests/stored" / name, tmp_path / "store/old")
    shutil.copytree(ROOT / "tests/stored/format2/store/text", tmp_path / "store/text")
    text = loaders.load(dataset)["train"][:1].to_pandas().target_text[0]
    run(tmp_path, "search", "store/old", text, "--block", "blocked.txt")
    assert "Deleted 1 of 2 versions" in run(tmp_path, "purge", "blocked.txt", "--yes")
    assert not found_in(tmp_path / "store", [text])


def test_a_vocabulary_that_was_extended_by_the_long_form_of_the_key_is_named(tmp_path):
    extended = {"type": "pretrained", "path": "./model", "extend": {"tokens": 5}}
    settings = config(tokenizer=extended, filter={"max_len": 100})
    rows = chats.jsonl({"text": text, "url": "site"} for text in [page(1, 9), page(2, 9), SECRET])
    del settings["corpora"]["pages"]["splits"]["valid"]
    build_in(tmp_path, settings, files() | chats.model_files("qwen2_5") | {"train.jsonl": rows})
    run(tmp_path, "search", "store/web", NAME, "--block", "blocked.txt")
    assert "its vocabulary learnt from them" in run(tmp_path, "purge", "blocked.txt")


def test_a_vocabulary_that_learnt_from_a_chat_without_an_answer_is_named(tmp_path):
    rows = [*chats.conversations(20), {"messages": [{"role": "user", "content": SECRET}]}]
    keys = {"tokenizer": BYTELEVEL, "chat": {"template": "chat.jinja"}, "symbols": chats.IM}
    given = {"train.jsonl": chats.jsonl(rows), "chat.jinja": chats.stock("qwen2_5")}
    build_in(tmp_path, chats.chat_config(**keys), given)
    run(tmp_path, "search", "store/sft", NAME, "--block", "blocked.txt")
    assert "its vocabulary learnt from them" in run(tmp_path, "purge", "blocked.txt")
