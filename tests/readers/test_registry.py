"""A format is one file and one line, and nothing else knows it by name."""

import ast
import gzip
import re
import sys

import loaders
from corpusmill.config.corpora import FORMATS, model_of
from corpusmill.readers import formats
from tests.building import ROOT, build_in
from tests.test_layout import IMPORTS, MODULES

PACKAGE = formats.__name__


def test_each_format_is_the_file_of_its_name():
    files = {name for name in MODULES if name.startswith(f"{PACKAGE}.")}
    assert files == {f"{PACKAGE}.{name}" for name in FORMATS}
    for name in FORMATS:
        assert model_of(name).__module__ == f"{PACKAGE}.{name}"


def test_nothing_else_asks_for_a_format_by_name_or_by_class():
    for module, path in MODULES.items():
        assert not any(name.startswith(PACKAGE) for name in IMPORTS[module]), module
        if module.startswith("loaders.migrations"):
            continue
        code = path.read_text()
        for node in ast.walk(ast.parse(code)) if "corpus" in code and "format" in code else ():
            if isinstance(node, ast.Compare | ast.Match):
                asked = ast.unparse(node).splitlines()[0]
                assert not re.search(r"corp(us|ora\[\w+\])(\.|_|\[')format\b", asked), module


def test_the_example_of_contributing_is_a_whole_format(tmp_path, monkeypatch):
    page = (ROOT / "CONTRIBUTING.md").read_text()
    name, model = re.search(r'listed as `"(\w+)": "([\w.]+)"`', page).groups()
    code = re.search(rf"```py\n# \S+/formats/{name}\.py\n(.*?)```", page, re.DOTALL)[1]
    (tmp_path / f"{name}.py").write_text(code)
    monkeypatch.setattr(formats, "__path__", [*formats.__path__, str(tmp_path)])
    monkeypatch.setitem(FORMATS, name, model)
    corpus = {"format": name, "lang": "en", "separator": " / ", "splits": {"train": "poem.txt"}}
    dataset = {"corpora": ["poem"], "lang": "en", "tokenizer": {"type": "word"}}
    config = {"corpora": {"poem": corpus}, "datasets": {"toy": dataset}}
    build_in(tmp_path, config, {"poem.txt.gz": gzip.compress(b"one\r\ntwo\n\n\nthree\n")})
    del sys.modules[f"{PACKAGE}.{name}"]
    frame = loaders.load(tmp_path / "store/toy")["train"].to_pandas().sort_values("line")
    assert frame[["line", "text"]].values.tolist() == [[1, "one / two"], [5, "three"]]
