"""`corpusmill search`: kept rows by their ids, and the others by their text."""

import json
import shutil

import pytest

import loaders
from tests.building import ROOT, build_in, corpusmill_here
from tests.removal.pages import NAME, SECRET, config, files, found, run

BOTH = [("train.jsonl", 5, "train"), ("train.jsonl", 40, "duplicate")]


def test_it_gives_kept_and_dropped_rows_from_wherever_their_text_can_be_had(tmp_path):
    build_in(tmp_path, config(), files())
    assert found(tmp_path, NAME) == BOTH
    kept, dropped = json.loads(run(tmp_path, "search", "store/web", NAME, "--json"))
    assert (kept["index"], kept["start"], kept["char"]) == (4, 30, SECRET.index(NAME))
    assert NAME in kept["context"] and dropped["context"] == kept["context"]
    assert run(tmp_path, "search", "store/web", NAME, "--limit", 1).splitlines()[::2] == [
        "train.jsonl:5 (pages): train[4], from token 30",
        "and 1 more, which --limit or --json shows",
    ]
    # The tokenizer does not know these capitals, and so only the text of valid has them.
    assert "valid.jsonl:2 (pages): in valid without these words" in run(
        tmp_path, "search", "store/web", NAME.upper()
    )
    assert run(tmp_path, "search", "store/web", "stone Wharf").startswith("No row of web@")
    assert corpusmill_here("search", "store/web", "", cwd=tmp_path).returncode == 1
    shutil.rmtree(tmp_path / "work")
    assert found(tmp_path, NAME) == BOTH
    (tmp_path / "train.jsonl").unlink()
    assert found(tmp_path, NAME) == BOTH[:1]
    assert "Some dropped rows were not searched" in run(tmp_path, "search", "store/web", NAME)


@pytest.mark.slow
def test_it_finds_what_the_hook_removed_and_what_a_raw_artifact_alone_has(tmp_path):
    hook = {"hook.py": f"def mask(text, lang):\n    return text.replace({NAME!r}, 'someone')\n"}
    build_in(tmp_path, config(preprocess="hook.py:mask", keep_text="raw"), files() | hook)
    for _ in range(2):
        assert found(tmp_path, NAME) == found(tmp_path, "someone lives")[:2] == BOTH
        assert "in train without these words" in run(tmp_path, "search", "store/web", NAME)
        (tmp_path / "train.jsonl").unlink(missing_ok=True)
    shutil.rmtree(tmp_path / "work")
    assert found(tmp_path, NAME) == BOTH


@pytest.mark.slow
def test_the_artifacts_of_older_releases_are_searched_and_compared(tmp_path):
    folders = [path.parent for path in sorted((ROOT / "tests/stored").rglob("manifest.json"))]
    for folder in folders:
        data = loaders.load(folder)
        side, tokenizer = list(data.tokenizers.items())[-1]
        text = tokenizer.decode(data["train"][0][side], keep_special=True)[-30:]
        assert "train" in [fate for _, _, fate in found(tmp_path, text, folder)]
        assert run(tmp_path, "report", folder, "--format", "card").startswith("Wrote")
    assert "train rows" in run(tmp_path, "compare", *folders)
