"""A corpus's `license` and `citation`."""

import loaders
from corpusmill.planning.freeze import plan_config
from loaders.format.metadata import Credit, corpus_credits
from tests.building import run_plan, single, write


def test_a_licence_reaches_the_stored_version_and_nothing_else_runs(tmp_path):
    config, versions = single({"type": "word"}), set()
    run_plan(plan_config(write(tmp_path, config, {"train.txt": "a b\nb c\n"})))
    for licence in ("MIT", "CC-BY-4.0", "MIT", None):
        config["corpora"]["text"] |= {"license": licence, "citation": "The sample."}
        assert run_plan(plan_config(write(tmp_path, config))) == ["publish"]
        data = loaders.load(tmp_path / "store/lm")
        assert corpus_credits(data.manifest["recipe"]) == {"text": Credit(licence, "The sample.")}
        versions.add(data.version)
    assert len(versions) == 1
    assert not plan_config(tmp_path / "config.yaml").pending()
