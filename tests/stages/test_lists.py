"""`keep` with a file of values or of hosts."""

import gzip
import json
import random
import re

import pyarrow as pa
import pytest

import loaders
from corpusmill.matching.value_lists import ValueList
from loaders.errors import InputError
from tests.building import build_in, corpusmill_here, lines, write
from tests.curating import dropped, records

HOSTS = "\ufeff# a comment\r\n\r\nBad.test\r\n*.wild.test\nbücher.test.\n93.184.216.34\n"
LISTED = [
    *("bad.test", "https://BAD.test./a", "http://www.a.bad.test:8080/?x", "//me:pw@bad.test"),
    *(
        "http://wild.test",
        "https://xn--bcher-kva.test/",
        "http://Bücher.test",
        "http://93.184.216.34/",
    ),
    "http://bad.test\\@good.test",
]
UNLISTED = [
    *("https://notbad.test", "http://bad.test.good.test", "http://good.test/bad.test", "test", ""),
    *(
        "http://bad.test@good.test",
        "http://good.test?a@bad.test",
        "http://[::1]/",
        "." * 5000,
        None,
    ),
]


def has(tmp_path, content, kind, values, name="list.txt"):
    write(tmp_path, None, {name: content})
    column = pa.array(values, pa.large_string() if kind in ("text", "hosts") else None)
    return ValueList.of_file(tmp_path / name, kind).has(column).tolist()


def test_a_host_stands_for_its_urls_and_subdomains_and_no_others(tmp_path):
    found = has(tmp_path, HOSTS, "hosts", LISTED + UNLISTED)
    assert found == [True] * len(LISTED) + [False] * len(UNLISTED)


def test_values_are_found_as_in_a_set(tmp_path):
    rng = random.Random(0)
    listed, asked = ([f"#ä {rng.randrange(900)}" for _ in range(500)] for _ in range(2))
    found = has(tmp_path, gzip.compress(lines(listed).encode()), "text", asked, "list.gz")
    assert found == [value in listed for value in asked]
    assert has(tmp_path, "", "text", ["a", None]) == [False, False]
    assert has(tmp_path, f"007\n{2**62 + 1}", "integer", [7, 2**62, None]) == [True, False, False]
    assert has(tmp_path, "1\n.50\n0", "number", [1.0, 0.5, -0.0, 2.0]) == [True, True, True, False]


@pytest.mark.parametrize(
    ("content", "kind", "message"),
    [
        ("a.test\n\n0.0.0.0 b.test\n", "hosts", "line 3: '0.0.0.0 b.test' is no host"),
        ("https://a.test/\n", "hosts", "line 1: 'https://a.test/' is no host"),
        ("1\n2\n\n3.5\n4\n", "integer", "line 4: '3.5' is not of the field's type"),
        (b"a\n\xe4\n", "text", "line 2: this is no line of UTF-8"),
        ("a\nb".encode("utf-16-le"), "text", "line 1: this is no line of UTF-8"),
        ("a\rb\r", "text", "line 1: this is no line of UTF-8"),
    ],
)
def test_a_line_that_could_match_nothing_is_refused(tmp_path, content, kind, message):
    with pytest.raises(InputError, match=f"list.txt, {message}"):
        has(tmp_path, content, kind, [])


def project(condition, top=None):
    def pages(name):
        urls = "http://a.bad.test/", "http://good.test/", "http://bad.test/", "http://other.test/"
        texts = "Withdrawn", "Kept", "Withdrawn and far too long", "Unlisted and far too long"
        return [{"text": f"{x} {name}", "url": url} for x, url in zip(texts, urls, strict=True)]

    corpora = {name: {"train": pages(name)} for name in "ab"}
    config, files = records(corpora, top, clean={"max_chars": 20, "keep": {"url": condition}})
    for corpus in config["corpora"].values():
        corpus["fields"] = {"url": "url"}
    return config, files | {"hosts.txt": "bad.test\n", "urls.txt": "http://a.bad.test/\n"}


@pytest.mark.slow
def test_a_list_is_an_input_that_neither_the_artifact_nor_its_report_gives_away(tmp_path):
    config, files = project({"not_in": {"hosts": str(tmp_path / "hosts.txt")}})
    config["corpora"]["b"]["clean"] = {"keep": {"url": {"in": {"file": "urls.txt"}}}}
    data = loaders.load(build_in(tmp_path, config, files) / "lm")
    assert [place for place, why in dropped(data.path).items() if why == ("url",)] == [
        ("a", 1),
        ("b", 2),
    ]
    manifest = (data.path / "manifest.json").read_text()
    assert "bad.test" not in manifest and str(tmp_path) not in manifest
    assert "url: 1 row" in corpusmill_here("preview", cwd=tmp_path).stdout

    def report():
        corpusmill_here("report", data.path, "--out", "report.html", cwd=tmp_path)
        return (tmp_path / "report.html").read_text()

    assert re.findall(r">([\w ]+) a</td>", report()) == ["Unlisted and far too long"]
    assert "is confirmed" in corpusmill_here("rebuild", data.path, cwd=tmp_path).stdout
    write(tmp_path, None, {"hosts.txt": "good.test\n"})
    assert "too long a" not in report() and "is not at hand" in report()
    assert dropped(build_in(tmp_path, None) / "lm")["a", 2] == ("url",)


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ({"not_in": {"hosts": "none.txt"}}, "clean.keep.url.not_in: there is no file"),
        ({"not_in": {"host": "hosts.txt"}}, "Did you mean 'hosts'"),
        ({"in": {"hosts": "hosts.txt", "file": "urls.txt"}}, "give either `file` or `hosts`"),
    ],
)
def test_a_list_that_is_named_wrongly_is_refused(tmp_path, condition, message):
    write(tmp_path, *project(condition))
    assert message in corpusmill_here("build", cwd=tmp_path).stderr


@pytest.mark.slow
def test_four_million_hosts_give_the_same_version_for_any_shards(tmp_path):
    config, files = project({"not_in": {"hosts": "hosts.txt"}})
    files["hosts.txt"] = lines(f"site{n}.test" for n in range(4_000_000))
    pages = (
        {"text": f"page {n}", "url": f"http://www.site{n}.test/"}
        for n in range(0, 8_000_000, 80_000)
    )
    files["b.train.jsonl"] = lines(map(json.dumps, pages))
    data = loaders.load(build_in(tmp_path, config, files) / "lm")
    assert [line for corpus, line in dropped(data.path) if corpus == "b"] == list(range(1, 51))
    store = build_in(tmp_path, config | {"shard_mb": 0.001, "store": "other"})
    assert loaders.load(store / "lm").version == data.version
