import random

import pytest

import loaders
from corpusmill.cli.diff import differences
from corpusmill.execution.schedule import schedule
from corpusmill.planning.freeze import plan_config
from corpusmill.shards import reduction
from corpusmill.store.record import Record
from loaders import InputError
from loaders.format.reference import resolve
from tests.building import build_in, corpusmill, parallel, phrases, run_plan, sample, write
from tests.curating import dropped, records

LENGTH = "def f(table):\n    return [len(text) for text in table['text'].to_pylist()]\n"
FIELDS = {"n": {"from": "n", "type": "integer"}, "x": {"from": "x", "type": "number"}, "k": "k"}


def with_fields(rows, keep, top=None, dedup=False):
    config, files = records({"a": {"train": rows}}, top, clean={"keep": keep, "dedup": dedup})
    config["corpora"]["a"]["fields"] = FIELDS
    return config, files


def kept(store, name="lm"):
    return loaders.load(store / name)["train"].to_pandas()


@pytest.mark.parametrize(
    ("keep", "lines"),
    [
        ({"x": {"min": 0.5}}, [2, 3]),
        ({"x": {"min": -1, "max": 0.5}}, [1, 2]),
        ({"n": {"min": 2**60 + 1}}, [3]),
        ({"n": {"max": 1.5}}, [1]),
        ({"n": {"in": [1, 2.5, 2**60]}}, [1, 2]),
        ({"k": {"in": "b"}}, [2]),
        ({"k": {"not_in": ["b"]}}, [1, 3]),
        ({"x": {"top": 1}}, [1, 2, 3]),
        ({"n": {"top": 0.25}}, [3]),
        ({"x": {"top": 0.5, "max": 0.6}}, [2]),
    ],
)
def test_a_condition_keeps_these_rows_and_a_null_fails(keep, lines, build):
    values = [(1, -0.5, "a"), (2**60, 0.5, "b"), (2**60 + 1, 0.7, "c"), (None, None, None)]
    rows = [{"text": f"row {k}", "n": n, "x": x, "k": k} for n, x, k in values]
    store = build(*with_fields(rows, keep))
    assert list(kept(store).line) == lines
    assert set(dropped(store / "lm").values()) == {tuple(keep)}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_top_is_exact_for_any_shards_and_breaks_ties_by_content(seed, tmp_path):
    rng = random.Random(seed)
    values = [-1e300, -1.5, -0.0, 0.0, 1e-300, 2.0, None]
    rows = [{"text": f"row {rng.randrange(40)}", "x": rng.choice(values)} for _ in range(300)]
    keep, count = {"x": {"top": (share := rng.randrange(20, 80) / 100)}}, round(300 * share)
    whole = build_in(tmp_path / "whole", *with_fields(rows, keep))
    cut = build_in(tmp_path / "cut", *with_fields(rows, keep, {"shard_mb": 0.001}))
    assert loaders.load(whole / "lm").version == loaders.load(cut / "lm").version
    best = sorted((row["x"] for row in rows if row["x"] is not None), reverse=True)[:count]
    assert sorted(kept(cut).x, reverse=True) == best
    rng.shuffle(rows)
    shuffled = build_in(tmp_path / "shuffled", *with_fields(rows, keep))
    assert sorted(kept(shuffled).text) == sorted(kept(cut).text)


@pytest.mark.parametrize("shard_mb", [64, 0.0001])
def test_a_copy_stays_if_the_earlier_one_fails_a_condition(shard_mb, build):
    rows = [{"text": "the same " * 9, "x": x} for x in (0.1, 0.9, 0.8)]
    store = build(*with_fields(rows, {"x": {"min": 0.5}}, {"shard_mb": shard_mb}, dedup=True))
    assert dropped(store / "lm") == {("a", 1): ("x",), ("a", 3): ("duplicate", "a.train.jsonl", 2)}


def test_a_corpus_overrides_key_by_key(build):
    rows = [{"text": text, "x": 0.1} for text in ("ab", "abcd", "abcdefgh")]
    clean = {"min_chars": 3, "max_chars": 5, "keep": {"x": {"min": 0.5}}}
    config, files = records({name: {"train": rows} for name in "abc"}, clean=clean)
    x = {"fields": {"x": FIELDS["x"]}}
    config["corpora"]["a"] |= x
    config["corpora"]["b"] |= x | {"clean": {"min_chars": None, "keep": {"x": None}}}
    config["corpora"]["c"] |= {"clean": {"keep": {"x": None}}}
    frame = kept(store := build(config, files))
    assert list(zip(frame.corpus, frame.line, strict=True)) == [("b", 1), ("b", 2), ("c", 2)]
    recipe = loaders.load(store / "lm").manifest["recipe"]
    assert recipe["corpora"]["b"]["clean"] == config["corpora"]["b"]["clean"]


@pytest.mark.parametrize(
    ("dataset", "corpus", "message"),
    [
        ({"clean": {"keep": {"xx": {"min": 1}}}}, {}, "no field or score is 'xx'. Did you mean"),
        ({}, {"keep": {"xx": {"min": 1}}}, "corpora.a.clean.keep: no field or score is 'xx'"),
        ({"clean": {"keep": {"k": {"min": 1}}}}, {}, "the field is text. Give it `type: number`"),
        ({"clean": {"keep": {"k": {"in": [1]}}}}, {}, "Put 1 in quotes"),
        ({"clean": {"keep": {"x": {}}}}, {}, "give `min`, `max`"),
        ({"clean": {"keep": {"x": {"top": 80}}}}, {}, "keep.x.top: .* less than or equal to 1"),
        ({"clean": {"keep": {"alignment": {"top": 0.5}}}}, {}, "needs `pairs`"),
        ({"clean": {"max_chars": 3}}, {"min_chars": 4}, "corpora.a.clean, in lm: min_chars is"),
        ({}, {"dedup": True}, "holds for a whole dataset"),
        ({"scores": {"x": "s.py:f"}}, {}, "both a field and a score"),
        ({"scores": {"line": "s.py:f"}}, {}, "corpusmill's own columns"),
        ({"scores": {"mine": "s.py"}}, {}, "`scores.mine` as FILE:FUNCTION"),
        ({"scores": {"mine": "s.py:f"}}, {}, "scores.mine: there is no file"),
        ({"holdout": {"valid": {"rows": 1, "corpora": "b"}}}, {}, "'b', which is not in"),
        ({"clean": {"drop_eval_overlap": {"corpora": "b"}}}, {}, "no corpus is 'b'"),
        ({"clean": {"drop_eval_overlap": {"n": 8}}}, {}, "add `match: ngram`"),
    ],
)
def test_a_config_that_cannot_be_meant_is_refused(dataset, corpus, message, tmp_path):
    config, files = records({"a": {"train": ["a"]}}, **dataset)
    config["corpora"]["a"] |= {"fields": FIELDS, "clean": corpus}
    with pytest.raises(InputError, match=message):
        plan_config(write(tmp_path, config, files))


def scored(code, top=None, count=40, **dataset):
    rows = [f"{'word ' * n}end" for n in range(count)]
    own = {"scores": {"size": "s.py:f"}, **dataset}
    config, files = records({"a": {"train": rows, "valid": ["one two"]}}, top, **own)
    return config, files | {"s.py": code}


@pytest.mark.slow
@pytest.mark.parametrize("more", [{}, {"segment_mb": 0.001}])
def test_a_score_is_a_field_of_every_split_and_a_new_threshold_scores_nothing(more, tmp_path):
    code = f"print('loaded', file=open({str(tmp_path / 'log')!r}, 'a'))\n{LENGTH}"
    config, files = scored(code, {"shard_mb": 0.001}, clean={"keep": {"size": {"min": 50}}}, **more)
    data = loaders.load(build_in(tmp_path, config, files) / "lm")
    assert (tmp_path / "log").read_text() == "loaded\n"
    assert list(data["valid"].to_pandas()["size"]) == [7]
    assert list(data["train"].to_pandas()["size"]) == list(range(53, 200, 5))
    config["datasets"]["lm"]["clean"]["keep"]["size"] = {"top": 0.5}
    ran = run_plan(plan_config(write(tmp_path, config)))
    assert "decide" in ran
    assert not {"score", "clean", "concatenate"} & set(ran)
    assert len(kept(tmp_path / "store")) == 20


def test_a_score_sees_the_hooks_text_with_languages_and_fields(build):
    code = (
        "import pyarrow as pa\n"
        "def hook(text, lang):\n    return None if text == 'no' else text * 2\n"
        "def f(table):\n"
        "    assert table.to_pylist() == [{'text': 'abab', 'lang': 'en', 'k': 'v'}] * 2\n"
        "    return pa.array([1, None])\n"
    )
    rows = [{"text": text, "k": "v"} for text in ("ab", "no", "ab")]
    config, files = records({"a": {"train": rows}}, scores={"s": "s.py:f"}, preprocess="s.py:hook")
    config["corpora"]["a"]["fields"] = {"k": "k"}
    train = loaders.load(build(config, files | {"s.py": code}) / "lm")["train"]
    assert train.to_arrow()["s"].to_pylist() == [1.0, None]


def test_diff_names_the_rules_that_a_corpus_turned_off(tmp_path):
    config, files = records({"a": {"train": [{"text": "x" * n, "n": n} for n in range(1, 5)]}})
    config["corpora"]["a"]["fields"] = {"n": {"from": "n", "type": "integer"}}
    config["datasets"]["lm"]["clean"] = {"max_chars": 3, "keep": {"n": {"min": 2}}}
    old = Record.open(resolve(build_in(tmp_path, config, files) / "lm"))
    config["corpora"]["a"]["clean"] = {"max_chars": None, "keep": {"n": None}}
    new = Record.open(resolve(build_in(tmp_path, config) / "lm"))
    assert [line for line in differences(old, new) if "corpora." in line] == [
        f"  corpora.a.clean.{key} was not set and is now null" for key in ("max_chars", "keep.n")
    ]


def test_a_null_of_pandas_is_a_null_score(build):
    body = "import pandas\n\ndef f(table):\n    return pandas.Series([2, None], dtype='Int64')\n"
    config, files = records({"a": {"train": ["one", "two"]}}, scores={"s": "s.py:f"})
    train = loaders.load(build(config, files | {"s.py": body}) / "lm")["train"]
    assert train.to_arrow()["s"].to_pylist() == [2.0, None]


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ("return [1]", "it returned 1 results for 40 rows"),
        ("return 1", "it returned 1 for 40 rows"),
        ("return ['1'] * len(table)", "it returned '1' for a row"),
        ("return [[1, 2]] * len(table)", r"it returned \[1, 2\] for a row"),
        ("return [10**400] * len(table)", "it returned a number too large for a float"),
        ("return 1 / 0", "s.py, line 2: the score raised ZeroDivisionError"),
    ],
)
def test_a_wrong_result_names_the_function_and_the_rows(body, fault, build):
    config, files = scored(f"def f(table):\n    {body}\n")
    del config["corpora"]["a"]["splits"]["valid"]
    with pytest.raises(
        InputError, match=rf"jsonl, line 1 to line 40: scores.size \(f\): .*{fault}"
    ):
        build(config, files)


def test_every_shard_is_scored_again_when_a_file_that_the_model_read_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "cache"))
    code = (
        f"W = int(open({str(tmp_path / 'cache/w')!r}).read())\nf = lambda table: [W] * len(table)\n"
    )
    config, files = scored(code, {"shard_mb": 0.001})
    build_in(tmp_path, config, files | {"cache/w": "1"})
    assert "list it in `scores.size.files`" in plan_config(tmp_path / "config.yaml").warnings()[0]
    assert set(kept(build_in(tmp_path, config, {"cache/w": "22"}))["size"]) == {22}


def test_only_the_scores_jobs_ask_for_a_gpu(tmp_path):
    own = {"function": "s.py:f", "gpu": 1, "mem_mb": 9000, "runtime": 7, "threads": 2}
    config, files = scored(LENGTH, scores={"size": own, "other": "s.py:f2"})
    jobs = schedule(plan_config(write(tmp_path, config, files)), None)
    (job,) = (job for job in jobs if job.needs.gpus)
    assert (job.rule, job.group, job.needs.minutes, job.needs.threads) == ("score", None, 7, 2)
    assert job.needs.mem_mb >= 9000


@pytest.mark.slow
def test_the_real_command_builds_every_rule_and_rebuilds_without_the_scores_files(tmp_path):
    clean = {"near_dedup": True, "drop_eval_overlap": {"match": "ngram"}, "dedup": True}
    clean["keep"] = {"size": {"top": 0.9}, "alignment": {"top": 0.9}}
    score = {"size": {"function": "s.py:f", "files": "helper.py"}}
    config = phrases(scores=score, clean=clean, holdout={"more": 2}, tokenizer={"type": "word"})
    files = {"s.py": "from helper import f\n", "helper.py": LENGTH.replace("'text'", "'source'")}
    write(tmp_path, config, files)
    done = corpusmill("build", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert not list((tmp_path / "work/score").glob(".*"))
    for name in files:
        (tmp_path / name).unlink()
    done = corpusmill("rebuild", "store/mt", cwd=tmp_path)
    assert "the version is confirmed" in done.stdout, done.stderr


@pytest.mark.slow
def test_alignment_drops_shifted_pairs_the_same_for_any_shards(tmp_path, monkeypatch):
    from corpusmill.cleaning import alignment

    pairs = list(dict.fromkeys(zip(sample("train.de"), sample("train.en"), strict=True)))[:600]
    rows = [
        {"de": de, "en": pairs[n - 7][1] if n % 10 == 0 else en} for n, (de, en) in enumerate(pairs)
    ]
    both, clean = [["de", "en"], ["en", "de"]], {"keep": {"alignment": {"top": 0.85}}}
    config, files = parallel({"a": {"train": rows, "valid": rows[1:3]}}, both, clean=clean)
    monkeypatch.setattr(alignment, "SAMPLE_BYTES", 30_000)
    data = loaders.load(build_in(tmp_path / "whole", config, files) / "mt")
    gone = [line for (_, line), own in dropped(data.path).items() if own == ("alignment",)]
    assert sum(line % 10 == 1 for line in gone) >= 0.8 * len(rows) / 10
    assert len(gone) <= 0.16 * len(rows), "both directions drop the same pairs"
    assert data["valid"].to_pandas().alignment.notna().all()
    monkeypatch.setattr(reduction, "FAN_IN", 2)
    cut = build_in(tmp_path / "cut", config | {"shard_mb": 0.01}, files)
    assert loaders.load(cut / "mt").version == data.version


@pytest.mark.parametrize(
    ("rule", "counts"),
    [
        ({"rows": 6, "corpora": ["real"]}, {"real": 6}),
        ({"rows": 3, "per": "corpus"}, {"real": 3, "back": 3, "same": 3}),
        ({"rows": 3, "per": "corpus", "corpora": ["real", "back"]}, {"real": 3, "back": 3}),
    ],
)
def test_holdout_takes_rows_by_corpus(rule, counts, build):
    names = {"real": "real", "back": "back", "same": "real"}
    corpora = {x: {"train": [f"{text} {n}" for n in range(20)]} for x, text in names.items()}
    data = loaders.load(build(*records(corpora, holdout={"valid": rule})) / "lm")
    valid = data["valid"].to_pandas()
    assert {x: n for x, n in valid.corpus.value_counts().items() if n} == counts
    assert valid.text.is_unique
    assert not set(valid.text) & set(data["train"].to_pandas().text)
