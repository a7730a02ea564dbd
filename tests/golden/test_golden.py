"""A few versions and batches, so that neither changes by accident.

After a change that is meant to alter them, run `make golden`, and say so in CHANGELOG.md.
"""

import hashlib
import json
from itertools import islice
from pathlib import Path

import pytest

import loaders
from tests import projects
from tests.building import hub
from tests.stored.reading import open_source

VALUES = Path(__file__).with_name("values.json")
# The batches come from stored artifacts, so that a change to the build does not alter them.
STORE = Path(__file__).parents[1] / "stored/format2/store"
PROJECTS = [
    projects.trained_tokenizers,
    projects.model_file,
    projects.dictionaries,
    projects.four_way,
    projects.hooks,
]
MIX = {"sources": ["text", "text_segments"], "weights": {"text": 3, "text_segments": 1}}
RUNS = {
    "pairs": ("PairLoader", "pairs", {"max_tokens": 24}),
    "sampled pairs": ("PairLoader", "pairs", {"batch_size": 4, "temperature": 3}),
    "masked": ("MaskedLoader", "text", {"batch_size": 4}),
    "causal chats": ("CausalLoader", "chats", {"max_tokens": 64}),
    "windows": ("WindowLoader", "text", {"batch_size": 4, "seq_len": 1}),
    "packed segments": ("PackedLoader", "text_segments", {"batch_size": 2, "seq_len": 16}),
    "packed mix": ("PackedLoader", MIX, {"batch_size": 2, "seq_len": 16}),
}


@pytest.fixture
def assert_golden(request):
    """Compare a value with the golden one of that name, or store it under --regenerate-golden."""

    def compare(name, value):
        golden = json.loads(VALUES.read_text())
        if request.config.getoption("--regenerate-golden"):
            golden[name] = value
            VALUES.write_text(json.dumps(golden, indent=1, sort_keys=True) + "\n")
        assert value == golden.get(name), "If this change is meant, run `make golden`."

    return compare


def versions(store):
    return {last.parent.name: loaders.load(last.parent).version for last in store.glob("*/last")}


def test_the_demo_has_its_versions(demo, assert_golden):
    assert_golden("versions: demo", versions(demo / "store"))


@pytest.mark.parametrize("project", PROJECTS)
def test_a_config_has_its_versions(build, project, assert_golden):
    assert_golden(f"versions: {project.__name__}", versions(build(*project())))


@pytest.mark.slow
def test_a_hub_tokenizer_has_its_version(build, assert_golden):
    hub("openai-community/gpt2")
    assert_golden("versions: gpt2", versions(build(*projects.from_hub("openai-community/gpt2"))))


@pytest.mark.parametrize("name", RUNS)
def test_a_seed_has_its_batches(name, assert_golden):
    kind, source, options = RUNS[name]
    loader = getattr(loaders, kind)(open_source(STORE, source), seed=7, **options)
    batches = list(islice(loader.forever(), 120))
    assert loader.epoch >= 1
    text = json.dumps(batches, sort_keys=True, default=lambda tensor: tensor.tolist())
    assert_golden(f"batches: {name}", hashlib.sha256(text.encode()).hexdigest()[:16])
