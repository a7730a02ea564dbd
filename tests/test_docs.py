"""The docs' examples run: each page's in order, in a folder where the demo is built."""

import re
import shutil
from contextlib import chdir
from pathlib import Path

import pytest

from corpusmill.config.load import load_config
from corpusmill.planning.freeze import plan_config
from tests.building import ROOT, corpusmill_here, run_plan, slow
from tests.small_models import shrink_hub_models

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
SLOW_PAGES = {"finetuning.md", "recipes.md", "tokenizers.md"}  # they train models, or start builds
PAGES_WITH_CODE = [
    slow(page) if page.name in SLOW_PAGES else page
    for page in PAGES
    if "```python" in page.read_text()
]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", PAGES_WITH_CODE, ids=lambda page: page.name)
def test_a_pages_examples_run(page, demo, tmp_path, monkeypatch):
    if page.name == "finetuning.md":
        shrink_hub_models(monkeypatch)
    names = {}
    with chdir(shutil.copytree(demo, tmp_path / "demo")):
        for language, code in BLOCK.findall(page.read_text()):
            if language == "python":
                exec(compile(code, page.name, "exec"), names)
            elif file := re.match(r"# (\w+\.(py|yaml))\n", code):
                Path(file[1]).write_text(code)
            elif language == "yaml" and "sample/" in code:
                Path("recipe.yaml").write_text(code)
                assert "publish" in run_plan(plan_config(Path("recipe.yaml")))
            elif language == "sh" and code.startswith("corpusmill build --config"):
                for line in re.split(" && |\n", code.strip()):
                    done = corpusmill_here(*line.split()[1:], cwd=Path())
                    assert done.returncode == 0, done.stderr
    assert names.keys() & {"loaders", "np"}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere_and_its_configs_are_valid(page, tmp_path):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
    for language, code in BLOCK.findall(page.read_text()):
        if language == "yaml" and "\ndatasets:" in code:
            (tmp_path / "config.yaml").write_text(code)
            assert load_config(tmp_path / "config.yaml").datasets
