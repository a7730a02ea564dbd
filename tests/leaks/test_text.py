"""What a hook masks or drops, or a rule removes, is in nothing that is handed over.

The pages are model-written.
"""

import json
import shutil

import pytest

import loaders
from loaders.errors import InputError
from tests.building import ROOT, build_in, corpusmill_here, lines, write
from tests.leaks.searching import found_in
from tests.store.running import PAIRS

HOOK = """\
import re

def mask(source, target, source_lang, target_lang):
    if "OPTOUT" in source:
        return None
    return tuple(re.sub(r"\\S+@\\S+", "EMAIL", text) for text in (source, target))
"""
MASKED, OPTED_OUT, REMOVED, LONG = "zoë@mail.test", "OPTOUT", "Withdrawn", "Overlong"
HIDDEN_URL = "site.test/unlisted"  # of rows that are dropped, and not named in the config
SECRETS = [MASKED, OPTED_OUT, REMOVED, HIDDEN_URL]
BYTES = {"type": "bytelevel", "vocab_size": 320}
SETTINGS = {
    "flat": {"keep_text": True, "tokenizer": BYTES},
    "segments": {"segment_mb": 0.0005, "tokenizer": BYTES},
}


def page(de, en, url="site.test/page", stars=3):
    return {"de": de, "en": en, "url": url, "stars": stars}


def project(**settings):
    pages = [page(f"{de} {MASKED}", f"{en} {MASKED}") for de, en in PAIRS]
    train = [
        *pages[:30],
        *(page(f"{OPTED_OUT} {n}", f"{OPTED_OUT} {n}.", HIDDEN_URL) for n in range(25)),
        page(f"{REMOVED} Seite", f"{REMOVED} page", "site.test/asked"),
        # These two fail another rule before `not_in` is tried, and one is next to a threshold.
        page(f"{REMOVED} " * 20, f"{REMOVED} again", "site.test/asked"),
        page(f"{REMOVED} Stern", f"{REMOVED} star", "site.test/asked", stars=0),
        page(f"{LONG} {MASKED} " * 20, f"{LONG} page"),
        pages[0],
    ]
    valid = [*pages[30:], page(f"{OPTED_OUT} hier", f"{OPTED_OUT} here", HIDDEN_URL)]
    corpus = {
        "format": "jsonl",
        "columns": {"de": "de", "en": "en"},
        "fields": {"url": "url", "stars": {"from": "stars", "type": "integer"}},
        "splits": {"train": "raw/train.jsonl", "valid": "raw/valid.jsonl"},
    }
    keep = {"url": {"not_in": ["site.test/asked"]}, "stars": {"min": 1}}
    dataset = {
        "corpora": ["web"],
        "pairs": [["de", "en"]],
        "tokenizer": BYTES,
        "preprocess": "hook.py:mask",
        "dictionary": {"min_count": 1},
        "holdout": {"test": 3},
        "clean": {"dedup": True, "max_chars": 100, "keep": keep},
    }
    files = {
        "raw/train.jsonl": lines(map(json.dumps, train)),
        "raw/valid.jsonl": lines(map(json.dumps, valid)),
        # The artifact holds the hook, which must so not spell what is searched for.
        "hook.py": HOOK.replace('"OPTOUT"', '"optout".upper()'),
    }
    return {"corpora": {"web": corpus}, "datasets": {"mt": dataset | settings}}, files


@pytest.fixture(scope="module", params=SETTINGS)
def folder(request, tmp_path_factory):
    return build_in(tmp_path_factory.mktemp("masked"), *project(**SETTINGS[request.param])).parent


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    return build_in(tmp_path_factory.mktemp("raw"), *project(keep_text="raw")).parent


def said(folder, *words):
    done = corpusmill_here(*words, cwd=folder)
    assert done.returncode == 0, done.stderr
    return done.stdout


def dropped(folder, reference="store/mt"):
    return {
        (x["split"], x["line"]): x for x in json.loads(said(folder, "dropped", reference, "--json"))
    }


def test_no_byte_of_the_store_report_exports_or_bucket_has_them(folder, tmp_path, bucket):
    # For `gc`, a store notes the work folders that write to it. No artifact holds that note.
    shutil.copytree(folder / "store", tmp_path / "store", ignore=shutil.ignore_patterns("builds"))
    said(folder, "report", "store/mt", "--out", tmp_path / "report.html")
    said(folder, "push", "store/mt", "s3://bucket")
    for format in ("text", "parquet", "fairseq"):
        said(folder, "export", "store/mt", "--format", format, "--out", tmp_path / format)
    tokenizers = loaders.load(folder / "store/mt").tokenizers.values()
    found = found_in(tmp_path, [*SECRETS, str(folder), LONG, "EMAIL", "/asked"], tokenizers)
    # The search sees through each kind of file.
    places = {name.split("/")[0] for name in found.pop("EMAIL")}
    assert places >= {"store", "bucket", "report.html", "text", "parquet", "fairseq"}
    assert found.pop(LONG) == ["report.html"]
    assert {name.rpartition("/")[2] for name in found.pop("/asked")} == {"manifest.json"}
    assert found == {}


def test_dropped_shows_the_text_as_the_hook_left_it(folder):
    rows = dropped(folder)
    assert rows["train", 59]["source"] == f"{LONG} EMAIL " * 20
    assert (rows["train", 56]["target"], rows["train", 56]["url"]) == (
        f"{REMOVED} page",
        "site.test/asked",
    )
    for place in ("train", 31), ("valid", 7):
        assert [rows[place][key] for key in ("reason", "source", "url", "stars")] == [
            *("hook", None, None, 3)
        ]
    listing = said(folder, "dropped", "store/mt")
    assert "  raw/train.jsonl:31 (web, train)\n    (the hook left no text)\n" in listing
    assert MASKED not in listing and OPTED_OUT not in listing


def test_without_the_work_folder_they_say_so_and_a_build_cures_it(folder, tmp_path):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("work"))
    done = corpusmill_here("dropped", "store/mt", "--json", cwd=tmp_path)
    assert {row["source"] for row in json.loads(done.stdout)} == {None}
    said(tmp_path, "report", "store/mt", "--out", "report.html")
    page = (tmp_path / "report.html").read_text()
    for text in done.stderr, said(tmp_path, "dropped", "store/mt"), page:
        assert "is not in the work folder" in text and "Build this version again" in text
    said(tmp_path, "build")
    assert dropped(tmp_path) == dropped(folder)


def test_a_preview_shows_what_the_rules_judged_and_what_the_hook_dropped(folder):
    shown = said(folder, "preview")
    assert f"de: {LONG} EMAIL" in shown and f"de: {OPTED_OUT} 0" in shown and MASKED not in shown


def test_raw_stores_all_and_its_report_still_has_none_of_it(raw, tmp_path):
    shutil.copytree(raw / "store", tmp_path / "copy/store")
    assert found_in(tmp_path, SECRETS).keys() == set(SECRETS)
    rows = dropped(tmp_path / "copy")
    assert (rows["train", 31]["source"], rows["train", 31]["url"]) == (f"{OPTED_OUT} 0", HIDDEN_URL)
    assert rows["train", 59]["source"] == f"{LONG} {MASKED} " * 20
    said(raw, "report", "store/mt", "--out", tmp_path / "out/report.html")
    for format in ("text", "parquet"):
        said(raw, "export", "store/mt", "--format", format, "--out", tmp_path / "out" / format)
    assert found_in(tmp_path / "out", [*SECRETS, f"{LONG} EMAIL"]) == {
        f"{LONG} EMAIL": ["report.html"]
    }


def test_raw_text_is_pushed_only_with_the_flag(raw, bucket):
    done = corpusmill_here("push", "store/mt", "s3://bucket", cwd=raw)
    assert "the text of 31 dropped rows and text as it was before its edits or hook" in done.stderr
    assert done.returncode == 1 and not bucket.exists()
    said(raw, "push", "store/mt", "s3://bucket", "--with-raw-text")
    assert found_in(bucket, [MASKED])


@pytest.mark.parametrize(
    ("name", "is_refused"),
    [("format1/store/mt", True), ("format2/store/cleaned", True), ("format2/store/text", False)],
)
def test_an_older_artifact_needs_the_flag_if_it_has_such_text(tmp_path, bucket, name, is_refused):
    reference = ROOT / "tests/stored" / name
    done = corpusmill_here("push", reference, "s3://bucket", cwd=tmp_path)
    assert ("--with-raw-text" in done.stderr, bucket.exists()) == (is_refused, not is_refused)
    said(tmp_path, "push", reference, "s3://bucket", "--with-raw-text")
    said(tmp_path, "report", reference, "--out", bucket / "report.html")
    old, pushed = loaders.load(reference), loaders.load(bucket / reference.name)
    corpus = old.manifest["groups"][0]["corpus"]
    path = old.file_path(corpus, 0, "en")
    assert path.startswith("/") and path.endswith(f"/{pushed.file_path(corpus, 0, 'en')}")
    assert pushed.version == old.version and found_in(bucket, [path]) == {}


def test_an_older_artifact_is_pushed_without_the_rows_that_its_warnings_quote(tmp_path, bucket):
    reference = ROOT / "tests/stored/former_defaults/refused"
    assert "Withdrawn" in (reference / "manifest.json").read_text()
    said(tmp_path, "push", reference, "s3://bucket", "--with-raw-text")
    (pushed,) = (path.read_text() for path in bucket.rglob("manifest.json"))
    assert "are dropped as hook, such as" in pushed and "Withdrawn" not in pushed


def test_the_report_of_an_older_artifact_quotes_nothing_from_before_its_hook(tmp_path):
    reference = ROOT / "tests/stored/format2/store/cleaned"
    sources = [row["source"] for row in dropped(tmp_path, reference).values()]
    sources += loaders.load(reference)["train"].to_pandas()["source_text"].tolist()
    said(tmp_path, "report", reference, "--out", "report.html")
    assert found_in(tmp_path, [text for text in sources if "e" in text]) == {}
    assert "shows it as it was read" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("split", ["valid", "test"])
def test_references_that_the_hook_changed_are_refused_unless_they_were_kept(folder, raw, split):
    with pytest.raises(
        InputError, match=rf"the hook changed \d targets of {split}.*keep_text: raw"
    ):
        loaders.PairLoader(
            loaders.load(folder / "store/mt")[split], batch_size=9, with_reference=True
        )
    kept = loaders.load(raw / "store/mt")[split]
    (batch,) = loaders.PairLoader(kept, batch_size=9, with_reference=True)
    assert all(reference.endswith(MASKED) for reference in batch["reference"])


def test_references_that_the_hook_leaves_alone_are_given(tmp_path):
    config, files = project()
    write(tmp_path, config, files | {"hook.py": "mask = lambda s, t, *_: (s.upper(), t)"})
    valid = loaders.load(build_in(tmp_path, None) / "mt")["valid"]
    (batch,) = loaders.PairLoader(valid, batch_size=9, with_reference=True)
    assert f"{PAIRS[30][1]} {MASKED}" in batch["reference"]
