"""No password or query value of a URL, and no absolute path, is stored, printed or logged."""

import gzip
import hashlib
import json
import shutil
import subprocess
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import loaders
from corpusmill.store.recorded import with_relative_paths
from loaders.errors import InputError, hidden_url
from tests.building import ROOT, build_in, command, corpusmill_here, single, write
from tests.leaks.searching import found_in

BODY = gzip.compress(b"a b\nb c\nb c\n")
PASSWORD, SIGNATURE = "qwertzuiop", "signedbyme"
LOGIN = b64encode(f"me:{PASSWORD}/".encode()).decode()
ALPHABETS = "%-_~!$*+;=:/?#", "%-_~!$*+;=:/@", "%=&?#@"  # of a password, a value and a fragment
SECRETS = [PASSWORD, SIGNATURE, LOGIN]


class Handler(BaseHTTPRequestHandler):
    """It sends /get on to /blob, if the login and the signature are right."""

    def do_GET(self):
        login = self.headers["Authorization"]
        if self.path.startswith("/get") and login == f"Basic {LOGIN}" and SIGNATURE in self.path:
            self.send_response(302)
            self.send_header("Location", "/blob")
        elif self.path.startswith("/blob") and login is None:
            self.send_response(200)
        else:
            return self.send_error(403)
        self.send_header("Content-Length", str(len(BODY)))
        self.end_headers()
        self.wfile.write(BODY)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def host():
    with (
        pytest.MonkeyPatch.context() as patch,
        ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server,
    ):
        patch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def link(host, path="get", body=BODY):
    url = f"http://me:{PASSWORD}%2F@{host}/{path}?sig={SIGNATURE}&f=a.gz"
    return {"url": url, "sha256": hashlib.sha256(body).hexdigest()}


def config(train):
    settings = single({"type": "word"}, clean={"dedup": True})
    settings["corpora"]["text"]["splits"] = {"train": train}
    return settings


def test_a_signed_url_is_fetched_and_leaves_no_trace(tmp_path, host, bucket):
    write(tmp_path, config(link(host)))
    commands = [
        ["preview"],
        ["build"],
        *([name, "store/lm"] for name in ("show", "dropped", "report", "rebuild")),
        ["show", "store/lm", "--json"],
        ["push", "store/lm", "s3://bucket"],
    ]
    done = [corpusmill_here(*words, cwd=tmp_path) for words in commands]
    assert [x.stderr for x in done if x.returncode] == []
    (tmp_path / "printed").write_text("".join(x.stdout + x.stderr for x in done))
    assert f"http://***@{host}/get?sig=***&f=***" in done[2].stdout and "en: b c" in done[3].stdout
    assert found_in(tmp_path, SECRETS) == {PASSWORD: ["config.yaml"], SIGNATURE: ["config.yaml"]}


def test_a_rebuild_asks_for_the_file_of_a_signed_url(tmp_path, host):
    build_in(tmp_path, config(link(host)))
    shutil.rmtree(tmp_path / "work")
    refusal = corpusmill_here("rebuild", "store/lm", cwd=tmp_path).stderr
    assert "does not record. Fetch the file, and name its folder with --inputs" in refusal
    write(tmp_path, None, {"fetched/any": BODY})
    assert (
        "confirmed"
        in corpusmill_here("rebuild", "store/lm", "--inputs", "fetched", cwd=tmp_path).stdout
    )


@pytest.mark.slow
def test_snakemake_logs_and_reports_no_secret(tmp_path, host):
    write(tmp_path, config(link(host)))
    done = []
    start = command("snakemake", "-s", ROOT / "Snakefile", "-c1", "--configfile", "config.yaml")
    for words in [*start, "--verbose"], [*start, "--report", "all.html"]:
        done.append(subprocess.run(words, cwd=tmp_path, capture_output=True, text=True))
    assert [x.stderr for x in done if x.returncode] == []
    (tmp_path / "printed").write_text("".join(x.stdout + x.stderr for x in done))
    assert found_in(tmp_path, SECRETS) == {PASSWORD: ["config.yaml"], SIGNATURE: ["config.yaml"]}


@pytest.mark.parametrize(
    ("train", "said"),
    [
        (lambda host: link(host, "a b"), "HTTP Error 403"),
        (lambda host: link(host, body=b"other"), "but the config says"),
        (lambda host: link(host, "a b")["url"], "needs its checksum"),
        (lambda host: link(host) | {"url": [link(host)["url"]]}, "valid string"),
        (lambda host: link(host) | {"url": link(host)["url"].replace("%2F", "/")}, "%2F"),
        (lambda host: link(host)["url"].replace("http", "ftp"), "ftp:"),
    ],
)
def test_no_message_about_a_url_has_its_secrets(tmp_path, host, train, said):
    write(tmp_path, config(train(host)))
    message = corpusmill_here("build", cwd=tmp_path).stderr
    assert said in message and PASSWORD[:4] not in message and SIGNATURE[:4] not in message


@pytest.mark.parametrize(
    ("train", "said"),
    [
        (f"files.test/a.gz?sig={SIGNATURE}", "files.test/a.gz?sig=***"),
        (f"me:{PASSWORD}@files.test/a.gz", "***@files.test/a.gz"),
        (f"{{url: http://files.test/a?b=1,sig={SIGNATURE}, sha256: SUM}}", "line 2: a comma ends"),
        (f"{{sha256: SUM, url: http://me:a,{PASSWORD}@files.test/a}}", "in quotes"),
        (f"{{url: files.test/a?b=1,{SIGNATURE},{SIGNATURE}}}", "in quotes"),
    ],
)
def test_a_url_that_is_miswritten_shows_no_secret(tmp_path, train, said):
    text = json.dumps(config("TRAIN")).replace('"TRAIN"', "\n " + train.replace("SUM", "a" * 64))
    write(tmp_path, None, {"config.yaml": text})
    message = corpusmill_here("build", cwd=tmp_path).stderr
    assert said in message and PASSWORD[:4] not in message and SIGNATURE[:4] not in message


@settings(derandomize=True, deadline=None, max_examples=100)
@given(*[st.text(letters, max_size=5).map("Z{}Z".format) for letters in ALPHABETS])
def test_any_login_query_or_fragment_is_hidden(password, value, fragment):
    url = f"https://me:{password}@host:80/a.gz?sig={value}&{value.replace('=', '')}==#{fragment}"
    assert "Z" not in str(InputError(f"Cannot use {url}. Mend it."))
    assert hidden_url(hidden_url(url)) == hidden_url(url)


def test_a_url_without_secrets_is_left_as_it_is():
    text = "See https://host:80/a@v1/b.gz, s3://bucket/lm@v1 or http://[::1]:80/a@b. Why?"
    assert str(InputError(text)) == text


def test_an_older_artifact_shows_and_pushes_its_url_without_secrets(tmp_path, host, bucket):
    shutil.copytree(ROOT / "tests/stored/format2/store/text", tmp_path / "store/text")
    (path,) = tmp_path.glob("store/text/*/manifest.json")
    document = json.loads(path.read_text())
    document["recipe"]["corpora"]["news"]["splits"]["train"] = [link(host)]
    path.unlink()
    path.write_text(json.dumps(document))
    commands = ["push", "s3://bucket"], ["report", "--out", bucket], ["show"], ["show", "--json"]
    done = [corpusmill_here(name, "store/text", *rest, cwd=tmp_path) for name, *rest in commands]
    (bucket / "printed").write_text("".join(x.stdout + x.stderr for x in done))
    found = found_in(bucket, [*SECRETS, "sig=***"])
    assert list(found) == ["sig=***"] and len(found["sig=***"]) == 3


def test_paths_are_relative_to_the_config_however_it_spells_them(tmp_path):
    files = {
        "data/train.txt": "<p>a b</p>\n" * 3,
        "code/hook.py": "f = lambda text, lang: text",
        "code/list.txt": "",
        "code/dict.txt": "<p>a 1\nb</p> 1\n",
    }
    write(tmp_path, None, files)
    settings = config(str(tmp_path / "data/train.txt"))
    settings["datasets"]["lm"] |= {
        "preprocess": {
            "function": f"{tmp_path}/code/hook.py:f",
            "files": [tmp_path / "code/list.txt"],
        },
        "dictionary": {"path": tmp_path / "code/dict.txt"},
        "symbols": ["/usr"],
    }
    store = build_in(tmp_path / "project", settings)
    corpusmill_here("report", "lm", cwd=store)
    assert found_in(store, [str(tmp_path)]) == {}
    data = loaders.load(store / "lm")
    recipe = data.manifest["recipe"]
    assert data.file_path("text", 0, "en") == "../data/train.txt"
    assert "(../data/train.txt, line 1)" in recipe["warnings"][0]
    assert recipe["dataset"]["preprocess"]["function"] == "../code/hook.py:f"
    assert recipe["dataset"]["symbols"] == ["/usr"] and with_relative_paths(recipe) == recipe
    (tmp_path / "elsewhere").mkdir()
    assert (
        "confirmed" in corpusmill_here("rebuild", store / "lm", cwd=tmp_path / "elsewhere").stdout
    )


@pytest.mark.parametrize("row", ["<p>in {}/a</p>", "<p>it's in {}/a</p>"])
def test_a_stored_warning_quotes_a_row_that_has_a_path_as_it_is(tmp_path, row):
    row = row.format(f"/{tmp_path.parts[1]}")
    store = build_in(tmp_path, config("train.txt"), {"train.txt": f"{row}\n"})
    (warning,) = loaders.load(store / "lm").manifest["recipe"]["warnings"]
    assert f"{row!r} (train.txt, line 1)" in warning
