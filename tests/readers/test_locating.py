import gzip
import subprocess
import sys

import pytest

from loaders.errors import InputError
from tests.building import single
from tests.readers.reading import corpus, locate, texts, write


def found(folder, names, format, train, **keys):
    write(folder, dict.fromkeys(names, ""))
    return [
        " ".join(str(path.relative_to(folder)) for path in source.files.values())
        for source in locate(corpus(format, train, **keys), folder)
    ]


def test_a_glob_is_in_code_point_order_whatever_is_compressed(tmp_path):
    names = ["B.txt", "a.txt.xz", "a.txt-2.txt", "ä.txt.gz"]
    assert found(tmp_path, [*names, "._a.txt", "b.md"], "lines", "*.txt") == names


def test_a_list_keeps_its_own_order(tmp_path):
    assert found(tmp_path, ["a", "b.gz", "c/d/e"], "lines", ["b", "**/e", "a"]) == [
        "b.gz",
        "c/d/e",
        "a",
    ]


@pytest.mark.parametrize("name", ["a[1]", "a{x}", "a*", "a (copy 2)", "é兜"])
def test_a_name_that_exists_is_literal(tmp_path, name):
    base = tmp_path / "[base]"
    assert found(base, [name, "a1"], "lines", name) == [name]
    assert found(base, [], "lines", "?1") == ["a1"]
    sides = [f"{name}.de", f"{name}.en"]
    assert found(base, [*sides, "a1.de"], "parallel", name) == [" ".join(sides)]


def test_parallel_files_pair_up_by_prefix_or_by_order(tmp_path):
    names = ["t1.de", "t1.en.gz", "t2.de.zst", "t2.en"]
    paired = ["t1.de t1.en.gz", "t2.de.zst t2.en"]
    assert found(tmp_path, names, "parallel", "t*") == paired
    assert found(tmp_path, names, "parallel", ["t1", "t2"]) == paired
    assert found(tmp_path, names, "parallel", {"en": ["t1.en", "t2.en"], "de": "*.de"}) == paired


def test_a_link_is_opened_by_its_own_suffix(tmp_path):
    write(tmp_path, {"blob": gzip.compress(b"a\n")})
    (tmp_path / "a.gz").symlink_to("blob")
    assert texts(corpus("lines", "a.gz"), tmp_path) == [("a",)]


@pytest.mark.parametrize(
    ("names", "format", "train", "message"),
    [
        ([], "lines", "raw/a.txt", "raw/a.txt does not exist"),
        (["a.md"], "lines", "*.txt", r"Nothing matches .*\*.txt"),
        (["raw/a"], "lines", "raw", "raw is a folder"),
        (["raw/.keep"], "documents", "raw", "raw holds no files"),
        (["a", "a.gz"], "lines", "*", "Both .*a and .*a.gz exist"),
        (["t.de", "t.de.gz", "t.en"], "parallel", "t", "Both .*t.de and .*t.de.gz exist"),
        (["t.de"], "parallel", "t", "t.en does not exist"),
        (["t1.de", "t1.en", "t2.en"], "parallel", "t*", "t2.de does not exist"),
        (["a1", "a2", "b1"], "parallel", {"de": "a*", "en": "b*"}, "2 for de .* but 1 for en"),
        (["a"], "parallel", {"de": "a"}, "names no file for en"),
    ],
)
def test_a_missing_or_doubtful_file_gets_one_message(tmp_path, names, format, train, message):
    with pytest.raises(InputError, match=message):
        found(tmp_path, names, format, train)


def test_reading_lines_needs_no_pandas(tmp_path):
    write(tmp_path, {"t.de": "a\n\nb\n", "t.en": "x\n\ny\n"})
    script = f"""
import sys
from pathlib import Path
from corpusmill import readers
from corpusmill.readers.formats.lines import Lines
from corpusmill.readers.formats.parallel import Parallel
models = [
    Parallel(format="parallel", langs=["de", "en"], splits={{"train": "t"}}),
    Lines(format="lines", lang="de", splits={{"train": "*.de"}}),
]
base = Path({str(tmp_path)!r})
found = [readers.locate(model, "train", model.languages, base, base) for model in models]
for model, [source] in zip(models, found):
    assert list(readers.read(model, source.files, model.languages))
assert not {{"pandas", "torch"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("name", ["train.txt", "m.model", "dict.txt"])
def test_a_git_lfs_pointer_is_refused_wherever_a_file_is_named(name, build):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"
    config = single({"type": "pretrained", "path": "m.model"}, dictionary={"path": "dict.txt"})
    files = dict.fromkeys(["train.txt", "m.model", "dict.txt"], "a 1\n") | {name: pointer}
    with pytest.raises(InputError, match=f"{name} is only a Git LFS pointer.*`git lfs pull`"):
        build(config, files)
