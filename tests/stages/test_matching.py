import random

import numpy as np
import pytest

import loaders
from corpusmill.arrays import order_of_hashes
from corpusmill.cleaning.components import lowest_connected
from corpusmill.matching import bands, clusters
from corpusmill.planning.freeze import plan_config
from corpusmill.report.page import render
from corpusmill.report.summary import summary
from corpusmill.rules import near_dedup
from corpusmill.shards import reduction
from corpusmill.store.record import Record
from tests.building import SHARED, build_in, parallel, run_plan, write
from tests.chats import chat_config, jsonl, model_files
from tests.curating import dropped, pages, records

NEAR = {"near_dedup": True}
NGRAM = {"drop_eval_overlap": {"match": "ngram"}}
LANGUAGES = sorted((SHARED / "data/ntrex").glob("*.txt")) or [
    pytest.param(None, marks=pytest.mark.skip(reason="needs the NTREX corpus"))
]


def changed(words, places, rng):
    return [
        f"new{rng.random()}".replace(".", "") if n in places else x for n, x in enumerate(words)
    ]


def jaccard(first, second):
    own, theirs = ({tuple(x[n : n + 5]) for n in range(len(x) - 4)} for x in (first, second))
    return len(own & theirs) / len(own | theirs)


def test_close_copies_go_and_name_the_kept_row_and_distant_ones_stay(build):
    rng, originals = random.Random(0), pages(300, 194)
    close = [changed(words, {50, 100}, rng) for words in originals]
    distant = [changed(words, set(range(10, 150, 10)), rng) for words in originals]
    assert jaccard(originals[0], close[0]) == pytest.approx(0.9)
    assert 0.45 < jaccard(originals[0], distant[0]) < 0.5
    texts = {"a": originals, "b": close + distant}
    corpora = {name: {"train": list(map(" ".join, own))} for name, own in texts.items()}
    found = dropped(build(*records(corpora, clean=NEAR)) / "lm")
    assert len(found) >= 0.98 * 300
    assert all(own == ("near_duplicate", "a.train.jsonl", x) for (_, x), own in found.items())


@pytest.mark.slow
@pytest.mark.parametrize("more", [{}, {"segment_mb": 0.02}])
def test_chains_are_one_cluster_for_any_shards_ranges_and_passes(more, tmp_path, monkeypatch):
    rng, rows = random.Random(1), []
    for chain, words in enumerate(pages(12, 200)):
        for step in range(14):  # its ends have less than half in common
            rows += [(chain, " ".join(words := changed(words, {14 * step + 5}, rng)))] * (
                1 + step % 2
            )
    rng.shuffle(rows)
    config, files = records({"a": {"train": [text for _, text in rows]}}, clean=NEAR, **more)
    whole = loaders.load(build_in(tmp_path / "whole", config, files) / "lm")
    firsts = {chain: line for line, (chain, _) in reversed(list(enumerate(rows, 1)))}
    assert dropped(whole.path) == {
        ("a", line): ("near_duplicate", "a.train.jsonl", firsts[chain])
        for line, (chain, _) in enumerate(rows, 1)
        if line != firsts[chain]
    }
    monkeypatch.setattr(near_dedup, "SHARDS_PER_MATCH", 5)
    monkeypatch.setattr(clusters, "SHARDS_PER_TASK", 2)
    monkeypatch.setattr(bands, "PASS_KEYS", 300)
    monkeypatch.setattr(clusters, "PASS_LINKS", 20)
    cut = build_in(tmp_path / "cut", config | {"shard_mb": 0.025}, files)
    assert loaders.load(cut / "lm").version == whole.version


@pytest.mark.parametrize("seed", range(20))
def test_components_are_those_of_a_plain_search(seed):
    edges = np.random.default_rng(seed).integers(0, 60, (2, 3 * seed))
    lowest = list(range(60))
    for _ in range(60):
        for a, b in edges.T:
            lowest[a] = lowest[b] = min(lowest[a], lowest[b])
    assert lowest_connected(60, *edges).tolist() == lowest


def test_a_pair_is_a_copy_only_if_both_sides_are_and_the_named_row_is_kept(build):
    (a, b, c, d) = (" ".join(words) for words in pages(4, 40))
    pairs = [
        (a, f"{b}\x00"),
        (a, b),
        (a.upper(), f"{b}, yes!"),
        (a, c),
        (b, a),
        (d, "?"),
        ("!", "?"),
    ]
    rows = [{"de": de, "en": en} for de, en in [*pairs, ("?", "!")]]
    config = parallel({"a": {"train": rows}}, [["de", "en"]], clean=NEAR | {"drop_control": True})
    assert dropped(build(*config) / "mt") == {
        ("a", 1): ("control",),
        ("a", 3): ("near_duplicate", "train.de", 2),
    }


def test_both_directions_of_a_pair_keep_the_same_rows(build):
    rng, words = random.Random(0), pages(40, 100)
    words += [changed(own, {25, 75}, rng) for own in words]  # right at the threshold
    rows = [{"de": " ".join(own[:50]), "en": " ".join(own[50:])} for own in words]
    config = parallel({"a": {"train": rows}}, [["de", "en"], ["en", "de"]], clean=NEAR)
    train = loaders.load(build(*config) / "mt")["train"].to_pandas()
    forth, back = (list(own) for _, own in train.groupby("source_lang", observed=True).line)
    assert forth == back
    assert 45 < len(forth) < 75


def sentences(path):
    return [x for x in dict.fromkeys(path.read_text("utf-8-sig").splitlines()) if len(x) > 45]


@pytest.mark.parametrize("path", LANGUAGES, ids=lambda path: path and path.name)
def test_both_rules_work_in_any_script(path, build):
    own, rng = sentences(path), random.Random(0)
    # The first article tells the same story as a later one.
    articles = [" ".join(own[n : n + 12]) for n in range(100, 580, 12)]
    # The shorter ones may have under eight words, and the disguises would change a number.
    test = sorted([x for x in own if not any(map(str.isdigit, x))][-40:], key=len)[20:]
    disguised = [" ".join(x).upper() if n % 2 else x.replace(" ", "-") for n, x in enumerate(test)]
    planted = [x[:150] + quoted + x[150:] for x, quoted in zip(articles, disguised, strict=False)]
    copies = [f"{rng.randrange(2030)} {text[:-3]}" for text in articles[20:]]
    corpora = {"a": {"train": planted + articles[20:] + copies, "test": test}}
    assert dropped(build(*records(corpora, clean=NEAR | NGRAM)) / "lm") == {
        **{("a", n): ("eval_overlap", "a.test.jsonl", n) for n in range(1, 21)},
        **{("a", n + 20): ("near_duplicate", "a.train.jsonl", n) for n in range(21, 41)},
    }


@pytest.mark.parametrize(
    ("rule", "lines"),
    [
        ({"match": "exact"}, [1]),
        ({"match": "loose"}, [1, 2, 3]),
        ({"match": "ngram"}, [1, 2, 3, 4]),
        ({"match": "ngram", "n": 5}, [1, 2, 3, 4, 5]),
    ],
)
def test_each_kind_of_match_names_the_row_of_a_corpus_outside_the_dataset(rule, lines, build):
    question = "Which große river doesn't flow to the sea?"
    loud = "WHICH GROSSE RIVER DOES NT FLOW TO THE  SEA"
    train = [question, loud, "yes!", f"Quiz:{loud}and so on", "A river doesn’t flow to Rome"]
    train += ["Yes, it is too short to look for", "flow to the sea", "?"]
    corpora = {"a": {"train": train}, "exam": {"train": train, "test": ["Yes.", question, "", "…"]}}
    config, files = records(corpora, clean={"drop_eval_overlap": rule | {"corpora": "exam"}})
    config["datasets"]["lm"]["corpora"] = ["a"]
    del files["exam.train.jsonl"]
    data = loaders.load(build(config, files) / "lm")
    assert list(data) == ["train"]
    assert dropped(data.path) == {
        ("a", line): ("eval_overlap", "exam.test.jsonl", 1 if line == 3 else 2) for line in lines
    }
    assert data.manifest["splits"]["train"][0]["eval_overlap"] == len(lines)


def test_overlap_with_a_corpus_outside_is_shown_and_counts_rows_that_another_rule_dropped(build):
    train = ["A question!", "a question, " + "!" * 20, "Another"]
    clean = {"max_chars": 20, "drop_eval_overlap": {"match": "loose", "corpora": "exam"}}
    config, files = records({"a": {"train": train}, "exam": {"test": ["A question?"]}}, clean=clean)
    config["datasets"]["lm"]["corpora"] = ["a"]
    folder = loaders.load(build(config, files) / "lm").path
    assert "1 max_chars, 1 eval_overlap\n  overlap with evaluation splits: 2 train" in summary(
        folder
    )
    assert "All were dropped" in render(Record.open(folder))


def test_conversations_are_not_alike_for_sharing_a_system_prompt(build):
    prompt, (a, b, c, d, e) = " ".join(pages(1, 300, 1)[0]), map(" ".join, pages(5, 20))

    def talk(*said):
        turns = zip(("system", "user", "assistant"), said, strict=True)
        return {"messages": [{"role": role, "content": text} for role, text in turns]}

    train = [(prompt, a, b), (prompt, b, c), ("Be brief.", a, b), (prompt, d, c), (e, c, a)]
    files = {
        "train.jsonl": jsonl(talk(*x) for x in train),
        "test.jsonl": jsonl([talk(prompt, d, e)]),
    }
    splits = {"train": "train.jsonl", "test": "test.jsonl"}
    store = build(chat_config({"splits": splits}, clean=NEAR | NGRAM), files | model_files("qwen3"))
    assert dropped(store / "sft") == {
        ("talks", 3): ("near_duplicate", "train.jsonl", 1),
        ("talks", 4): ("eval_overlap", "test.jsonl", 1),
        ("talks", 5): ("eval_overlap", "test.jsonl", 1),
    }


@pytest.mark.slow
def test_overlap_with_held_out_and_test_rows_is_the_same_for_any_shards(tmp_path, monkeypatch):
    texts = [" ".join(words) for words in pages(120, 20)]
    test, own = texts[:60], texts[60:]
    train = [*own, *map(str.upper, own), *(f"x {text}" for text in test[::-9])]
    holdout = {"valid": 3}
    config, files = records({"a": {"train": train, "test": test}}, clean=NGRAM, holdout=holdout)
    whole = loaders.load(build_in(tmp_path / "whole", config, files) / "lm")
    held = list(whole["valid"].to_pandas().line)
    assert dropped(whole.path) == {
        **{("a", (x + 59) % 120 + 1): ("eval_overlap", "a.train.jsonl", x) for x in held},
        **{("a", 121 + n): ("eval_overlap", "a.test.jsonl", 60 - 9 * n) for n in range(7)},
    }
    ran = run_plan(plan_config(write(tmp_path / "cut", config | {"shard_mb": 0.003}, files)))
    assert (ran.count("index_eval"), ran.count("find_overlap") > 4) == (2, True)
    monkeypatch.setattr(reduction, "FAN_IN", 2)
    for folder in ("cut", "rounds"):
        store = build_in(tmp_path / folder, config | {"shard_mb": 0.003}, files)
        assert loaders.load(store / "lm").version == whole.version


@pytest.mark.parametrize("size", [0, 1, 64, 5000])
def test_hashes_are_ordered_as_a_stable_sort_does(size):
    rng = np.random.default_rng(size)
    hashes = rng.integers(0, 9, size, np.uint64) << np.uint64(60) | rng.integers(
        0, 9, size, np.uint64
    )
    assert np.array_equal(order_of_hashes(hashes), hashes.argsort(kind="stable"))
