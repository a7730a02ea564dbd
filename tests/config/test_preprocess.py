"""The two forms of `preprocess`, and the files that they name."""

import pytest

from corpusmill.config.datasets import Dataset
from corpusmill.config.functions import HookConfig
from corpusmill.planning.resources import locate_resources
from loaders import InputError
from tests.building import write

NAMES = ["h/main.py", "h/rules.py", "h/a[1].txt", "h/lists/de.txt", "h/lists/more/en.txt"]
LITTER = ["h/lists/.de.txt.swp", "h/lists/__pycache__/x.pyc", "h/__hook__.py", "other.txt"]


def dataset(preprocess):
    settings = {"corpora": ["c"], "lang": "en", "tokenizer": {"type": "word"}}
    return Dataset.model_validate(settings | {"preprocess": preprocess})


def located(folder, files):
    write(folder, files=dict.fromkeys([*NAMES, *LITTER, "work/cache/x.txt"], ""))
    config = dataset({"function": "h/main.py:f", "files": files})
    return dict(locate_resources(config, folder, folder / "work/cache"))["preprocess"].files


@pytest.mark.parametrize(
    "form", ["h.py:f", {"function": "h.py:f"}, {"function": "h.py:f", "files": []}]
)
def test_without_files_the_recipe_holds_the_short_form(form):
    config = dataset(form)
    assert config.model_dump(mode="json")["preprocess"] == "h.py:f"
    assert config.functions == {"preprocess": HookConfig(function="h.py:f")}


def test_the_long_form_comes_back_from_a_recipe():
    config = dataset({"function": "h.py:f", "files": "a.txt"})
    assert Dataset.model_validate_json(config.model_dump_json()) == config
    assert config.functions == {"preprocess": HookConfig(function="h.py:f", files="a.txt")}


@pytest.mark.parametrize(
    ("files", "names"),
    [
        ([], []),
        (["h/rules.py", "./h/lists/../a[1].txt", "h/rules.py"], ["a[1].txt", "rules.py"]),
        (["h/lists"], ["lists/de.txt", "lists/more/en.txt"]),
        (["h/lists/*"], ["lists/de.txt"]),
        (["h/**/e?.txt"], ["lists/more/en.txt"]),
    ],
)
def test_a_files_role_is_its_path_from_the_hooks_folder(tmp_path, files, names):
    expected = [(f"hook/{name}", tmp_path / "h" / name) for name in names]
    assert list(located(tmp_path, files).items()) == [("hook", tmp_path / "h/main.py"), *expected]


def test_a_link_in_the_hooks_folder_may_lead_out_of_it(tmp_path):
    (tmp_path / "h").mkdir()
    (tmp_path / "h/link.txt").symlink_to("../other.txt")
    assert list(located(tmp_path, "h/link.txt")) == ["hook", "hook/link.txt"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("other.txt", "other.txt is outside the hook's folder"),
        ("h/../other.txt", "other.txt is outside the hook's folder"),
        ("rules.py", "no file at .*rules.py. Paths are relative to the config"),
        ("h/*.csv", "no file at"),
        ("h/__hook__.py", "Rename it"),
        (".", "takes in the work folder"),
        ("**/*.txt", "takes in the work folder"),
    ],
)
def test_a_file_that_cannot_be_kept_beside_the_hook_is_refused(tmp_path, name, message):
    with pytest.raises(InputError, match=f"preprocess.files: .*{message}"):
        located(tmp_path, name)
