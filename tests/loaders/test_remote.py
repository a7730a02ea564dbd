"""A stage that holds only the windows in use, filled from a folder or from a real S3 server."""

import fcntl
import gc
import pickle
import re
import secrets
import shutil
import subprocess
import threading
import time
from collections import Counter
from itertools import count, islice
from pathlib import Path

import boto3
import numpy as np
import pytest

import loaders
from corpusmill.cli import main
from loaders import InputError, MaskedLoader, PackedLoader, WindowLoader
from loaders.format import bucket
from loaders.format.bucket import Bucket
from loaders.format.origin import ArtifactFolder, Origin
from loaders.runtime import rank_epoch
from loaders.views import segment_cache
from tests import s3
from tests.building import build_in, command, rot, slow, write
from tests.jobs.staged_rank import digest
from tests.jobs.staged_run import room_taken, run_ranks
from tests.loaders.making import plain
from tests.segmented import corpora

OPTIONS = {"batch_size": 4, "seq_len": 256, "window_mb": 0.4}
SIZES = {"aa": 50_000, "bb": 20_000}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    config, files = corpora(SIZES, 0.05, tokenizer={"type": "word", "min_count": 2})
    return loaders.load(build_in(tmp_path_factory.mktemp("r"), config, files) / "d")


@pytest.fixture(scope="module")
def expected(data):
    return list(map(digest, PackedLoader(data["train"], **OPTIONS)))


@pytest.fixture
def proxy(s3_server, monkeypatch):
    with s3.Proxy(s3_server) as proxy:
        for name, value in {**s3.ENVIRONMENT, "AWS_ENDPOINT_URL": proxy.url}.items():
            monkeypatch.setenv(name, value)
        yield proxy
        proxy.shutdown()


@pytest.fixture
def url(proxy):
    return f"s3://{s3.BUCKET}/{secrets.token_hex(4)}/store"


@pytest.fixture
def pushed(data, url):
    assert main(["push", str(data.path), url]) == 0
    return f"{url}/d"


@pytest.fixture(autouse=True)
def short_patience(monkeypatch):
    monkeypatch.setattr(segment_cache, "_PATIENCE_SECONDS", 30)
    monkeypatch.setattr(bucket, "_PATIENCE_SECONDS", 1)
    monkeypatch.setattr(bucket, "_FIRST_PAUSE_SECONDS", 0.01)


@pytest.fixture
def fetched(monkeypatch):
    """The names of the segments that this process copies to a stage."""
    names, copy = [], Origin.copy

    def noted(origin, name, *more):
        names.extend([name] * name.startswith("segments/"))
        copy(origin, name, *more)

    monkeypatch.setattr(Origin, "copy", noted)
    return names


@pytest.fixture
def tight(data, tmp_path):
    """The training split, in the smallest stage that is allowed."""
    return loaders.load(data.path, tmp_path, stage_mb=size_that_works(data, tmp_path))["train"]


def size_that_works(data, stage):
    with pytest.raises(InputError, match="too small for two windows") as refusal:
        PackedLoader(loaders.load(data.path, stage, stage_mb=0.5)["train"], **OPTIONS)
    return float(re.search(r"Give stage_mb=([\d.]+)", str(refusal.value))[1])


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, slow(4)])
def test_the_size_that_a_refusal_names_works_and_is_never_passed(data, expected, tmp_path, workers):
    stage_mb = size_that_works(data, tmp_path)
    staged, found = loaders.load(data.path, tmp_path, stage_mb=stage_mb), []
    assert stage_mb * 2**20 < room_taken(data.path) / 2
    for batch in PackedLoader(staged["train"], num_workers=workers, **OPTIONS):
        found.append(digest(batch))
        assert room_taken(tmp_path) <= stage_mb * 2**20
    assert found == expected
    for split in ("train", "valid"):
        assert staged[split][::-97].to_arrow().equals(data[split][::-97].to_arrow())
    del staged
    gc.collect()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("prefetch", [0, 2])
def test_loops_that_stand_still_leave_their_room_to_one_that_goes_on(tight, expected, prefetch):
    """As ranks do that wait for it in a collective."""
    loops = [iter(PackedLoader(tight, prefetch=prefetch, **OPTIONS)) for _ in range(4)]
    steps = [len(expected) * number // 4 + 1 for number in range(4)]
    taken = [list(islice(loop, own)) for loop, own in zip(loops, steps, strict=True)]
    for first, loop in zip(taken, loops, strict=True):
        assert list(map(digest, [*first, *loop])) == expected


@pytest.mark.slow
@pytest.mark.parametrize(("prefetch", "workers"), [(0, 0), (2, 0), (2, 2)])
@pytest.mark.parametrize(("kind", "length"), [(PackedLoader, "seq_len"), (MaskedLoader, "max_len")])
def test_questions_within_a_loop_get_the_same_answers_in_the_smallest_stage(
    data, tight, tmp_path, kind, length, prefetch, workers
):
    def answers(train):
        options = {length: 256, "batch_size": 4 if kind is PackedLoader else 100, "window_mb": 0.4}
        loader, found = kind(train, prefetch=prefetch, num_workers=workers, **options), []
        steps = len(loader)
        for step, batch in enumerate(loader):
            found.append(digest(batch))
            if step in (5, steps // 2):
                number = steps - 1 - 2 * step // 3  # in another window than the loop's
                traced, everywhere = loader.trace(number), range(0, len(train), 5000)
                hits = train.search("w1 w2 w3")
                frames = traced, hits, loader.steps_of(everywhere), loader.account()
                assert all(map(len, frames))
                assert number in loader.steps_of(traced["index"][:1])["batch"].values
                found += [*(frame.to_csv() for frame in frames), digest(loader.batch(number))]
                loader.exclude(everywhere[::2])
                loader.skip(3)
        return found

    assert answers(tight) == answers(data["train"])
    assert room_taken(tmp_path) <= size_that_works(data, tmp_path / "trial") * 2**20


def test_a_loop_that_has_the_stage_alone_fetches_and_maps_each_segment_once(
    tight, fetched, monkeypatch
):
    leases, lease = [], segment_cache.SegmentCache.open
    monkeypatch.setattr(rank_epoch, "_CHUNK_BYTES", 50_000)
    monkeypatch.setattr(
        segment_cache.SegmentCache, "open", lambda *own: leases.extend(own[1]) or lease(*own)
    )
    assert len(list(PackedLoader(tight, **OPTIONS))) > 100
    assert sorted(fetched) == sorted(tight.rows.segments.names)
    assert max(Counter(leases).values()) <= 4, "for a window and its edges, not for each batch"


def test_a_loop_that_finds_no_room_says_so_in_the_end(tight, monkeypatch):
    monkeypatch.setattr(segment_cache, "_PATIENCE_SECONDS", 0.2)
    files = tight.rows.segments
    kept = files.open(np.flatnonzero([files.fit(np.arange(n + 1)) for n in range(len(files))]))
    with pytest.raises(InputError, match="End any that is stopped"):
        next(iter(PackedLoader(tight, **OPTIONS)))
    del kept
    assert next(iter(PackedLoader(tight, **OPTIONS)))


VIEWS = {
    "mask": lambda split: split[np.arange(len(split)) % 11 == 0],
    "list": lambda split: split[list(range(5, len(split), 13))],
    "step": lambda split: split[::17],
    "backwards": lambda split: split[::-17],
    "sparse": lambda split: split[::900],
}
KINDS = {
    MaskedLoader: {"batch_size": 64, "window_mb": 0.4, "with_fields": ["n", "note"]},
    PackedLoader: OPTIONS,
    WindowLoader: {"batch_size": 64, "seq_len": 5, "tail": "drop", "window_mb": 0.4},
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("view", VIEWS)
def test_a_view_in_its_own_order_goes_by_windows(data, tight, fetched, view, kind):
    ours, local = (
        kind(VIEWS[view](x), shuffle=False, **KINDS[kind]) for x in (tight, data["train"])
    )
    fetched.clear()
    assert list(map(plain, ours)) == list(map(plain, local)) != []
    assert view == "sparse" or len(fetched) <= 1.2 * tight.rows.segment_count


@pytest.mark.parametrize("kind", KINDS)
def test_a_list_in_no_order_is_read_within_the_limit_with_a_warning(data, tight, kind):
    rows = np.random.default_rng(0).integers(len(tight), size=100)
    ours, local = (kind(x[rows], shuffle=False, **KINDS[kind]) for x in (tight, data["train"]))
    with pytest.warns(UserWarning, match="Sort its row numbers"):
        assert list(map(plain, ours)) == list(map(plain, local)) != []


@pytest.mark.parametrize("kind", [MaskedLoader, PackedLoader])
def test_a_mask_view_reads_its_segments_once_for_lengths_and_once_an_epoch(tight, fetched, kind):
    options = {"max_tokens": 500, "window_mb": 0.4} if kind is MaskedLoader else OPTIONS
    loader = kind(VIEWS["mask"](tight), **options)
    assert sorted(fetched) == sorted(tight.rows.segments.names)
    for _ in range(2):
        fetched.clear()
        assert len(loader) and not fetched
        assert list(loader) and len(fetched) <= 1.1 * tight.rows.segment_count


def test_a_load_without_a_limit_keeps_its_files_until_it_has_mapped_them(data, tight, tmp_path):
    files = loaders.load(data.path, tmp_path)["train"].rows.segments

    def crowded_out(folder, release):
        list(PackedLoader(tight, **OPTIONS))
        return [(folder / files.names[0]).exists()]

    assert files.source.open(files.names[:1], crowded_out) == [True]
    assert not list(tmp_path.glob("*/leases/*"))


def test_heads_are_fetched_side_by_side_once_and_not_for_staged_segments(data, tight, monkeypatch):
    asked, start, together = [], ArtifactFolder._start, threading.Barrier(2, timeout=30)

    def noted(origin, name, size):
        if origin.path == data.path:
            asked.append(name)
            if name in asked[:2]:
                together.wait()
        return start(origin, name, size)

    monkeypatch.setattr(ArtifactFolder, "_start", noted)
    loader, _ = MaskedLoader(tight, max_tokens=500, window_mb=0.4), tight[0]
    for epoch in range(2):
        loader.set_epoch(epoch)
        assert len(loader) and sorted(asked) == sorted(tight.rows.segments.names[1:])


def test_a_deleted_stage_is_filled_again_and_a_damaged_segment_is_refused(data, expected, tmp_path):
    copy = shutil.copytree(data.path, tmp_path / "copy")
    train, found = loaders.load(copy, tmp_path / "stage", stage_mb=2)["train"], []
    for batch in PackedLoader(train, **OPTIONS):
        found.append(digest(batch))
        if len(found) == 100:
            shutil.rmtree(tmp_path / "stage", ignore_errors=True)
    assert found == expected
    for file in (copy / "segments").iterdir():
        file.chmod(0o644)
        rot(file)
    with pytest.raises(InputError, match="safetensors is damaged"):
        list(PackedLoader(train, **OPTIONS))


def test_options_that_cannot_work_are_refused(data, demo, tmp_path):
    for arguments, options, message in [
        ([data.path], {"stage_mb": 5}, "stage_mb needs `stage`"),
        (["s3://bucket/store/d"], {}, "needs `stage`"),
        (["s3://bucket", tmp_path], {}, "s3://bucket names no dataset"),
        (["s3://bucket/", tmp_path], {}, "s3://bucket/ names no dataset"),
        ([Path("s3://bucket/store/d"), tmp_path], {}, "s3://bucket/store/d is not a local"),
        (["gs://bucket/store/d", tmp_path], {}, "Write s3://"),
        ([data.path, tmp_path], {"stage_mb": "5"}, "give a number"),
        (
            [demo / "store/mt", tmp_path],
            {"stage_mb": 0.01},
            "always needed. Give more than 1",
        ),
    ]:
        with pytest.raises(InputError, match=message):
            loaders.load(*arguments, **options)


def test_four_ranks_on_a_slow_store_keep_the_limit_and_resume_after_a_kill(
    data, expected, proxy, pushed, tmp_path
):
    proxy.fault = lambda method, path: time.sleep(0.02)
    stage_mb = size_that_works(data, tmp_path / "trial")
    first, peak, state = run_ranks(pushed, tmp_path, stage_mb, OPTIONS, 4, fatal_step=50)
    rest, later_peak, _ = run_ranks(pushed, tmp_path, stage_mb, OPTIONS, 2, state=state)
    assert (first + rest)[:-2] == expected[: len(first + rest) - 2] and len(first + rest) >= len(
        expected
    )
    assert 0 < max(peak, later_peak) <= stage_mb * 2**20
    assert not list((tmp_path / "stage").iterdir())


def test_a_second_push_sends_only_what_is_new_and_references_work_there(
    data, pushed, url, proxy, tmp_path, capsys
):
    project = shutil.copytree(data.path.parents[2], tmp_path / "project")
    write(project, None, {"bb/valid.en": "w1\n" * 2001})
    new = loaders.load(build_in(project, None) / "d")
    assert main(["tag", str(new.path), "v2"]) == 0
    proxy.requests.clear()
    assert main(["push", str(new.path), url]) == 0
    puts = [path for method, path, _ in proxy.requests if method == "PUT"]
    assert sum(".segments" in path for path in puts) <= 3 and puts[-3].endswith("manifest.json")
    for ref, version in {
        "": new,
        "@v2": new,
        f"@{data.version}": data,
        f"/{data.version}": data,
        f"@{data.version[:6]}": data,
    }.items():
        assert loaders.load(pushed + ref, tmp_path / "stage").version == version.version
    remote = pickle.loads(pickle.dumps(loaders.load(pushed, tmp_path / "stage")["valid"]))
    assert remote.to_arrow().equals(new["valid"].to_arrow())

    assert main(["tag", f"{project}/store/d@{data.version}", "v2", "--force"]) == 0
    assert main(["push", f"{project}/store/d@v2", url]) == 0
    assert f"The tag v2 stays at {new.version}" in capsys.readouterr().out


def test_an_artifact_in_one_piece_trains_from_there_too(demo, url, tmp_path):
    assert main(["push", str(demo / "store/mt"), url]) == 0
    both = loaders.load(f"{url}/mt", tmp_path), loaders.load(demo / "store/mt")
    ours, local = (list(map(plain, loaders.PairLoader(x["train"], max_tokens=500))) for x in both)
    assert ours == local and both[0].prepare("Hund") == both[1].prepare("Hund")


@pytest.mark.parametrize("fault", ["cut", "garbled"])
def test_a_broken_transfer_is_retried_and_one_that_stays_broken_gets_one_message(
    data, proxy, pushed, tmp_path, fault
):
    def batches(reference, *stage):
        split = loaders.load(reference, *stage)["valid"]
        return list(map(plain, loaders.MaskedLoader(split, max_tokens=4000, window_mb=0.2)))

    tries = Counter()

    def every_other(method, path):
        if method == "GET" and ".segments" in path:
            tries[path] += 1
            return fault if tries[path] % 2 else None

    proxy.fault = every_other
    assert batches(pushed, tmp_path / "a") == batches(data.path) and tries
    proxy.fault = lambda method, path: fault if method == "GET" and ".segments" in path else None
    message = {"cut": "Cannot use s3://.*safetensors", "garbled": "s3://.*safetensors is damaged"}
    with pytest.raises(InputError, match=message[fault]):
        batches(pushed, tmp_path / "b")
    with pytest.raises(InputError, match=message[fault]):
        loaders.load(pushed, tmp_path / "c")["valid"][0]


def test_a_wrong_object_is_refused_and_the_cure_mends_it(data, pushed, url, tmp_path):
    name = data.manifest["segments"]["splits/train"]["files"][0]
    key, size = name.replace("segments", ".segments"), data.manifest["files"][name]["bytes"]
    Bucket(url).write(key, bytes(size))
    with pytest.raises(InputError, match=r"is damaged.*corpusmill push"):
        loaders.load(pushed, tmp_path)["train"][0]
    boto3.Session().client("s3").delete_object(
        Bucket=s3.BUCKET, Key=f"{url.split('/', 3)[3]}/{key}"
    )
    with pytest.raises(InputError, match="is missing"):
        loaders.load(pushed, tmp_path)["train"][0]
    assert main(["push", str(data.path), url]) == 0
    assert loaders.load(pushed, tmp_path)["train"][0]["text"].equal(data["train"][0]["text"])


def test_a_killed_push_shows_no_version_and_the_next_one_goes_on(
    data, proxy, url, tmp_path, capsys
):
    numbers, reached, killed = count(), threading.Event(), threading.Event()

    def stall(method, path):
        if method == "PUT" and next(numbers) >= 30:
            reached.set()
            killed.wait(60)

    proxy.fault = stall
    with subprocess.Popen(command("corpusmill", "push", data.path, url)) as push:
        assert reached.wait(60)
        push.kill()
    killed.set()
    for reference in ("", f"@{data.version}", f"@{data.version[:5]}"):
        with pytest.raises(InputError, match="There is no artifact"):
            loaders.load(f"{url}/d{reference}", tmp_path)
    assert main(["push", str(data.path), url]) == 0
    assert int(re.search(r"(\d+) there already", capsys.readouterr().out)[1]) >= 22
    assert loaders.load(f"{url}/d", tmp_path).version == data.version


def test_a_tokenizer_and_the_manifest_outlive_their_artifact_and_its_stage(demo, url, tmp_path):
    assert main(["push", str(demo / "store/mt"), url]) == 0
    local, stage = loaders.load(demo / "store/mt"), tmp_path / "stage"
    ids = local.tokenizers["source"].encode("Hund")
    tokenizer = loaders.load(f"{url}/mt", stage).tokenizers["source"]
    gc.collect()
    assert tokenizer.encode("Hund") == ids
    pickled = pickle.dumps(tokenizer)
    del tokenizer
    assert not list(stage.iterdir())
    assert pickle.loads(pickled).encode("Hund") == ids
    for read in (
        lambda x: x.metadata,
        lambda x: x.prepare("Hund"),
        lambda x: x.tokenizers["target"].dictionary.tokens,
        lambda x: (x.path / "manifest.json").read_bytes(),
    ):
        remote = loaders.load(f"{url}/mt", stage)
        shutil.rmtree(stage)
        assert read(remote) == read(local)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("AWS_ENDPOINT_URL", "no URL"),
        ("AWS_ENDPOINT_URL", "http://127.0.0.1:port"),
        ("AWS_MAX_ATTEMPTS", "many"),
        ("AWS_RETRY_MODE", "eager"),
        ("AWS_DEFAULT_REGION", "no region"),
    ],
)
def test_a_bad_setting_of_boto3_gets_one_message(data, url, monkeypatch, capsys, name, value):
    monkeypatch.setenv(name, value)
    assert main(["push", str(data.path), url]) == 1
    assert re.fullmatch(
        "corpusmill: Cannot use s3://.*settings that boto3 finds.\n", capsys.readouterr().err
    )


@pytest.mark.parametrize("words", ["show", "verify", "list", "report", "dropped"])
def test_a_command_says_that_it_takes_no_object_store(words, capsys):
    assert main([words, "s3://bucket/store/d"]) == 1
    assert "s3://bucket/store/d is not a local folder" in capsys.readouterr().err


def test_a_bucket_that_is_not_there_gets_one_message(data, proxy, capsys):
    assert main(["push", str(data.path), "s3://no such bucket/store"]) == 1
    assert capsys.readouterr().err.startswith("corpusmill: Cannot use s3://no such bucket")


def test_the_sources_of_a_mix_share_the_room_of_two_windows_and_one_watcher(data, tmp_path):
    def mix(train):
        return loaders.Mix({str(n): train[n * 14_000 :][:14_000] for n in range(4)})

    options = OPTIONS | {"window_mb": 1.2}
    with pytest.raises(InputError, match=r"window_mb=1\.2, which 4 sources share") as refusal:
        PackedLoader(mix(loaders.load(data.path, tmp_path, stage_mb=1.5)["train"]), **options)
    stage_mb = float(re.search(r"Give stage_mb=([\d.]+)", str(refusal.value))[1])
    staged = loaders.load(data.path, tmp_path, stage_mb=stage_mb)["train"]
    found, before = [], set(threading.enumerate())
    for batch in PackedLoader(mix(staged), prefetch=0, **options):
        found.append(digest(batch))
        assert sum("_watch" in x.name for x in set(threading.enumerate()) - before) == 1
    assert room_taken(tmp_path) <= stage_mb * 2**20 and stage_mb < 4
    assert found == list(map(digest, PackedLoader(mix(data["train"]), **options)))


def test_neither_a_killed_waiter_nor_a_loop_that_only_asks_counts_as_waiting_for_room(
    tight, tmp_path, monkeypatch
):
    is_room_wanted, flock, answers = tight.rows.segments.source.is_room_wanted, fcntl.flock, []
    (home,) = tmp_path.iterdir()
    (home / "waiting/killed").write_text(tight.rows.segments.names[0])

    def ask_meanwhile(*arguments):
        flock(*arguments)
        monkeypatch.setattr(fcntl, "flock", flock)
        answers.append(is_room_wanted())

    monkeypatch.setattr(fcntl, "flock", ask_meanwhile)
    assert not is_room_wanted() and answers == [False]
