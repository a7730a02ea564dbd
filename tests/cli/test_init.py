"""The configs that `corpusmill init --for` writes build, and suit their kinds of text."""

import json
import re
import sysconfig
from pathlib import Path

import pytest
from ruamel.yaml import YAML

import loaders
from benchmarks.inputs import write_wet
from corpusmill.cli import main
from corpusmill.cli.init import TEMPLATES, init
from tests.building import ROOT, build_in, corpusmill, decoded, sample, write
from tests.store.running import run


def dropped(folder, template):
    assert main(["init", str(folder), "--for", template]) == 0
    (dataset,) = build_in(folder, None).glob("[a-z]*")
    return json.loads(run("dropped", dataset, "--json"))


def test_the_settings_for_pairs_drop_the_samples_faulty_rows_and_few_others(tmp_path):
    reasons = [row["reason"] for row in dropped(tmp_path, "pairs")]
    assert {"untranslated", "duplicate", "eval_overlap"} <= set(reasons)
    assert 12 <= len(reasons) <= 16


def test_the_manual_shows_their_preview(tmp_path):
    init(tmp_path, "pairs")
    shown = (ROOT / "docs/checking.md").read_text("utf-8").split("```text\n")[1].split("```")[0]
    pattern = ".*?".join(re.escape(part.strip()) for part in shown.split("..."))
    assert re.match(pattern, run("preview", "--config", tmp_path / "config.yaml"), re.DOTALL)


def test_the_settings_for_web_pages_drop_the_copy_the_spam_and_the_menu(tmp_path):
    found = {row["line"]: row["reason"] for row in dropped(tmp_path, "web")}
    assert found == {6: "near_duplicate", 7: "max_repeated_lines", 8: "drop_lines"}


@pytest.mark.slow
def test_the_recipe_for_a_crawl_goes_from_gzipped_wet_to_tokens_with_those_settings(tmp_path):
    page = (ROOT / "docs/recipes.md").read_text("utf-8").partition("## From a crawl")[2]
    config = YAML(typ="safe").load(page.split("```yaml\n")[1].split("```")[0])
    recipe = config["datasets"]["web"]
    template = YAML(typ="safe").load(TEMPLATES / "web.yaml")["datasets"]["web"]
    assert (recipe["edit"], recipe["clean"]) == (template["edit"], template["clean"])

    pages = [json.loads(line)["text"] for line in sample("pages.jsonl")]
    crawled = [
        f"Home\n{text}\nCafÃ© &amp; bar: ask ann{n}@mail.test.\nWe use cookies here."
        for n, text in enumerate(pages)
    ]
    (tmp_path / "crawl").mkdir()
    write_wet(tmp_path / "crawl/0.warc.wet.gz", crawled[:4])
    write_wet(tmp_path / "crawl/1.warc.wet.gz", [*crawled[4:], crawled[0]])
    # Only the sizes are the sample's.
    recipe |= {key: template[key] for key in ("tokenizer", "holdout")}
    write(tmp_path, config)
    done = corpusmill("build", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    data = loaders.load(tmp_path / "store/web")
    texts = [row for split in ("train", "valid") for (row,) in decoded(data, split)]
    expected = (re.sub("\n+", "\n", f"{x}\nCafé & bar: ask email@example.com.") for x in pages[:5])
    assert sorted(texts) == sorted(expected)
    store = build_in(tmp_path, config | {"shard_mb": 0.002, "store": "other"})
    assert loaders.load(store / "web").version == data.version


def test_the_settings_for_code_keep_the_sample(tmp_path):
    assert dropped(tmp_path, "code") == []


def test_the_settings_for_code_keep_pythons_standard_library(tmp_path):
    library = Path(sysconfig.get_path("stdlib"))
    others = {"site-packages", "dist-packages", "test", "tests", "idle_test"}
    folders = [x for x in library.iterdir() if x.name not in others]
    modules = [x for own in folders for x in [own, *own.glob("**/*.py")] if x.suffix == ".py"]
    texts = {
        x.read_text("utf-8") for x in modules if not others & set(x.relative_to(library).parts)
    }
    good = sorted(text for text in texts if text.strip())
    bad = ["a=b(c);" * 200, f"TABLE = {list(range(500))}\n"]
    config = YAML(typ="safe").load(TEMPLATES / "code.yaml")
    config["corpora"]["sources"] = {
        "format": "jsonl",
        "columns": {"python": "text"},
        "splits": {"train": "code.jsonl"},
    }
    rows = "\n".join(json.dumps({"text": text}) for text in good + bad)
    said = run("preview", "--config", write(tmp_path, config, {"code.jsonl": rows}))
    assert len(good) > 400
    assert f"all {len(good) + 2:,} rows" in said
    assert re.findall(r"code.jsonl:(\d+)", said) == [str(len(good) + n) for n in (1, 2)]
    assert re.search(rf"kept +{len(good):,} ", said)


def test_an_unknown_kind_is_refused_before_anything_is_written(tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(["init", str(tmp_path), "--for", "books"])
    assert "pairs" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
