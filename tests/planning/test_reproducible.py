import gzip
import lzma

import pytest

import loaders
from corpusmill.planning.freeze import plan_config
from tests.building import SAMPLE, build_in, corpusmill, phrases, run_plan, slow, write

BPE = {"type": "sentencepiece", "vocab_size": 400, "sample_mb": 0.02, "temperature": 2}
TOKENIZERS = {
    "bpe": BPE,
    "unigram": BPE | {"model": "unigram", "vocab_size": 380},
    "bytelevel": BPE | {"type": "bytelevel"},
    "spacy": {"type": "word", "splitter": "spacy", "min_count": 2},
    "whitespace": {"type": "word"},
}
RULES = {
    "clean": {"dedup": True, "drop_eval_overlap": True},
    "holdout": {"valid": 7},
    "dictionary": {"min_count": 2},
    "filter": {"max_ratio": 2},
}


def contents(store):
    folder = loaders.load(store / "mt").path
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != "manifest.json")
    return folder.name, {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.mark.parametrize("name", ["artifact", *map(slow, [*TOKENIZERS, "pretrained"])])
def test_shards_threads_folder_compression_and_key_order_change_no_byte(tmp_path, demo, name):
    model = loaders.load(demo / "store/mlm").tokenizers["text"].path
    reused = {
        "pretrained": {"type": "pretrained", "path": model},
        "artifact": {"type": "artifact", "path": demo / "store/mt"},
    }
    rules = RULES | ({"dictionary": None} if name == "artifact" else {})
    config = phrases(tokenizer=(TOKENIZERS | reused)[name], **rules)
    plain = contents(build_in(tmp_path / "a", config))

    files = {f"{p.name}.gz": gzip.compress(p.read_bytes()) for p in SAMPLE.glob("*.de")}
    files |= {f"{p.name}.xz": lzma.compress(p.read_bytes()) for p in SAMPLE.glob("*.en")}
    config["corpora"]["phrases"]["splits"] = {split: split for split in ("test", "valid", "train")}
    plan = plan_config(write(tmp_path / "b", config | {"shard_mb": 0.001}, files))
    assert {"count_tokens" if name != "artifact" else "decide", "deduplicate"} <= {
        *run_plan(plan, 3)
    }
    assert contents(plan.store) == plain


@pytest.mark.slow
def test_another_process_locale_hash_seed_and_core_count_change_no_byte(tmp_path):
    config = phrases()
    config["corpora"]["phrases"]["splits"] = {"train": SAMPLE / "train"}
    dataset = config["datasets"].pop("mt")
    for name, tokenizer in TOKENIZERS.items():
        config["datasets"][name] = dataset | {"tokenizer": tokenizer, "symbols": ["<ä>", "<b>"]}
    here = build_in(tmp_path / "a", config)
    write(tmp_path / "b", config)
    env = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONHASHSEED": "7"}
    run = corpusmill("build", "--cores", 3, cwd=tmp_path / "b", env=env)
    assert run.returncode == 0, run.stderr
    for name in TOKENIZERS:
        assert f"{name}@{loaders.load(here / name).version}" in run.stdout
