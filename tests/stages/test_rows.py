"""Which rows a build keeps, and what it stores of them."""

import random
from collections import Counter

import numpy as np
import pytest

import loaders
from corpusmill.matching import repeats
from corpusmill.report.summary import summary
from loaders import InputError
from loaders.format.manifest import Manifest
from loaders.format.rows import classify
from loaders.format.segments import open_dropped
from tests.building import build_in, decoded, lines, parallel, phrases, sample, single, slow
from tests.segmented import column

DE_EN = [["de", "en"]]


def pairs(*rows):
    return [{"de": de, "en": en} for de, en in rows]


def dropped(data, split="train"):
    """Each dropped row's corpus, line and reason."""
    manifest = Manifest.read(data.path)
    return [
        (manifest.groups[group].corpus, line, manifest.reasons[reason])
        for rows in open_dropped(data.path, manifest, split)
        for group, line, reason in zip(rows.group, rows.line, rows.reason, strict=True)
    ]


@pytest.mark.parametrize("seed", [0, *map(slow, range(1, 6))])
def test_random_corpora_keep_the_rows_that_a_plain_script_keeps(build, monkeypatch, seed):
    monkeypatch.setattr(repeats, "PASS_KEYS", 20)
    rng = random.Random(seed)

    def rows(count):
        def text():
            return " ".join(rng.choices("abcd", k=rng.choice([0, 1, 2, 2, 3, 3, 4, 7])))

        return [*((text(), text()) for _ in range(count)), ("z", "z")]

    corpora = {"one": {"train": rows(250), "test": rows(3)}, "two": {"train": rows(150)}}
    side = ["both", "source", "target"][seed % 3]
    config, files = parallel(
        {name: {split: pairs(*r) for split, r in own.items()} for name, own in corpora.items()},
        DE_EN,
        clean={"dedup": {"side": side}, "drop_eval_overlap": {"side": "both"}},
        filter={"max_len": 6, "max_ratio": 2},
    )
    data = loaders.load(build(config | {"shard_mb": [64, 0.0001][seed % 2]}, files) / "mt")

    kept, lost, seen = [], [], set()
    evaluation = {text for row in corpora["one"]["test"] for text in row}
    for name, splits in corpora.items():
        for line, row in enumerate(splits["train"], 1):
            key = {"both": row, "source": row[0], "target": row[1]}[side]
            short, long = sorted(len(text.split()) for text in row)
            failures = {
                "empty": not short,
                "duplicate": key in seen,
                "eval_overlap": evaluation & set(row),
                "max_len": long > 6,
                "max_ratio": long > 2 * short,
            }
            seen |= {key} if short else set()
            if why := next((why for why, fails in failures.items() if fails), None):
                lost.append((name, line, why))
            else:
                kept.append(row)
    assert (decoded(data, "train"), dropped(data)) == (kept, lost)
    texts = (column(data["test"], f"{side}_text") for side in data.tokenizers)
    assert list(zip(*texts, strict=True)) == corpora["one"]["test"]
    accounts = data.manifest["splits"]["train"]
    assert [(a["read"], a["kept"] + sum(a["dropped"].values())) for a in accounts] == [
        (251, 251),
        (151, 151),
    ]
    groups = np.repeat([0, 1], [a["kept"] for a in accounts])
    lengths = [np.array(column(data["train"], f"{side}_len")) for side in data.tokenizers]
    classes, order = classify(groups, lengths)
    stored = data["train"].rows
    assert stored.classes.tolist() == classes.tolist()
    assert (stored.order[np.arange(len(order))] + groups * accounts[0]["kept"] == order).all()


def test_keys_that_share_their_first_half_are_told_apart():
    high, low = np.array([5, 5, 5, 1, 5], np.uint64), np.array([2, 1, 2, 2, 1], np.uint64)
    found = repeats.ItemKeys(high, low, np.arange(5), 10 * np.arange(5)).repeats()
    assert sorted(zip(found.rows, found.ids, found.places, strict=True)) == [(2, 0, 0), (4, 1, 10)]


def test_loose_dedup_ignores_case_spacing_and_punctuation_but_not_the_pair(build):
    rows = [{"de": de, "en": "x", "fr": "x"} for de in ("Ein Hund.", "ein  hund", "Ein Hund da")]
    both = [["de", "en"], ["de", "fr"]]
    config = parallel({"c": {"train": rows}}, both, clean={"dedup": {"match": "loose"}})
    assert dropped(loaders.load(build(*config) / "mt")) == [("c", 2, "duplicate")] * 2


def test_overlap_is_counted_before_the_hook_even_with_the_rule_off(build):
    splits = {"train": pairs(("a", "b"), ("c", "t"), ("t", "d")), "test": pairs(("t", "u"))}
    config, files = parallel(
        {"c": splits}, DE_EN, preprocess="hook.py:f", clean={"drop_eval_overlap": False}
    )
    files["hook.py"] = "def f(s, t, sl, tl, split):\n    return f'{split} {s}', t + split\n"
    (account,) = loaders.load(build(config, files) / "mt").manifest["splits"]["train"]
    assert (account["kept"], account["eval_overlap"]) == (3, 2)


def test_dropped_rows_train_neither_the_tokenizer_nor_the_dictionary(build):
    splits = {
        "train": pairs(("a", "b"), ("a", "b"), ("x", ""), ("y", "t")),
        "test": pairs(("t", "u")),
    }
    clean = {"dedup": True}
    data = loaders.load(build(*parallel({"c": splits}, DE_EN, clean=clean)) / "mt")
    dictionary = data.tokenizers["source"].dictionary
    assert (dictionary.tokens[4:], dictionary.counts[4:]) == (["a", "b"], [1, 1])


def test_held_out_rows_and_their_duplicates_leave_train_in_every_direction(build):
    rows = [(f"d{n}", f"e{n}") for n in range(40)]

    def held(corpus, shard_mb):
        both = [["de", "en"], ["en", "de"]]
        config, files = parallel(
            {"c": {"train": pairs(*corpus)}}, both, holdout={"valid": 5, "test": 3}
        )
        data = loaders.load(build(config | {"shard_mb": shard_mb}, files) / "mt")
        origins = {s: [f"d{corpus[n - 1][0][1:]}" for n in column(data[s], "line")] for s in data}
        assert [len(origins[split]) for split in ("train", "valid", "test")] == [128, 10, 6]
        assert (
            len(set(origins["train"]) | set(origins["valid"]) | set(origins["test"])) == 32 + 5 + 3
        )
        assert Counter(why for *_, why in dropped(data)) == {"holdout_duplicate": 16}
        assert sum(a["read"] for split in data.manifest["splits"].values() for a in split) == 160
        assert column(data["valid"], "source_text")[0] == origins["valid"][0]
        assert origins["valid"][0] not in data.tokenizers["source"].dictionary
        return set(origins["valid"])

    assert held(rows * 2, 64) == held(rows[::-1] * 2, 0.0002)


def test_a_holdout_larger_than_train_is_refused(build):
    with pytest.raises(InputError, match=r"holdout.valid asks for 1,000 rows of de-en.*only 39"):
        build(phrases(holdout={"valid": 1000}))


HOOK = """
def prepare(source, target, source_lang, target_lang, corpus):
    if source == "drop":
        return None
    if source == "prompt":
        return None, f"{target_lang}:\\n{target}", f"{target_lang}:\\n"
    return f"{corpus} {source.upper()}", target
"""


def test_a_hook_edits_drops_prompts_and_leaves_out_sources(build):
    rows = pairs(("a", "b"), ("drop", "x"), ("prompt", "one two three four"))
    config, files = parallel(
        {"c": {"train": rows, "test": rows}},
        DE_EN,
        preprocess="hooks.py:prepare",
        symbols=["\n"],
        source_prefix=["<from:{source_lang}>", "<to:{target_lang}>"],
        filter={"min_len": 1},
        clean={"drop_eval_overlap": False},
    )
    data = loaders.load(build(config, files | {"hooks.py": HOOK}) / "mt")
    tokenizer = data.tokenizers["source"]
    for split in ("train", "test"):
        assert decoded(data, split) == [("c A", "b"), (None, "en: \n one two three four")]
        assert dropped(data, split) == [("c", 2, "hook")]
    first, second = data["test"]
    assert tokenizer.decode(first["source"], keep_special=True) == "<from:de> <to:en> c A"
    assert (first["prompt"].tolist(), second["prompt"].tolist()) == (
        [],
        second["target"][:2].tolist(),
    )
    assert (data.path / "hook/__hook__.py").read_text() == HOOK


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return text if text != 'b' else 1 / 0", r"train.txt, line 2: .*h.py, line 2: .*ZeroDiv"),
        ("return [text]", r"train.txt, line 1: .* returned \['a'\]. Return a string"),
        ("return '\\ud800'", "train.txt, line 1: .*valid text"),
        ("return (", "h.py: the hook raised SyntaxError"),
    ],
)
def test_a_hooks_fault_names_the_row_and_the_hooks_line(build, body, message):
    files = {"train.txt": "a\nb\n", "h.py": f"def f(text, lang):\n    {body}\n"}
    with pytest.raises(InputError, match=message):
        build(single({"type": "word"}, preprocess="h.py:f"), files)


def test_a_corpus_has_its_own_tags_directions_and_max_rows(build):
    corpora = {"real": {"train": pairs(("a", "b"))}, "back": {"train": pairs(*[("c", "d")] * 3)}}
    config, files = parallel(corpora, [["de", "en"], ["en", "de"]], source_prefix="<{target_lang}>")
    config["corpora"]["back"] |= {"pairs": DE_EN, "source_prefix": ["<en>", "<BT>"], "max_rows": 2}
    data = loaders.load(build(config, files) / "mt")
    rows = [data.tokenizers["source"].decode(r["source"], keep_special=True) for r in data["train"]]
    assert rows == ["<en> a", "<de> b", "<en> <BT> c", "<en> <BT> c"]


def test_short_and_unknown_rows_are_filtered_in_train_only(build):
    text = "a a b\nb\nx y a\n"
    config = single(
        {"type": "word", "min_count": 2},
        ["train", "test"],
        filter={"min_len": 2, "max_unknown_share": 0.5},
        clean={"drop_eval_overlap": False},
    )
    data = loaders.load(build(config, {"train.txt": text, "test.txt": "\n" + text}) / "lm")
    assert dropped(data) == [("text", 2, "min_len"), ("text", 3, "max_unknown_share")]
    assert decoded(data, "test") == [("",), ("a a b",), ("b",), ("<unk> <unk> a",)]


def test_normalization_reaches_dedup_every_split_and_inference(build):
    config = single(
        {"type": "word"},
        ["train", "test"],
        clean={"normalize": "NFC", "dedup": True, "drop_eval_overlap": False},
        keep_text=True,
    )
    data = loaders.load(
        build(config, {"train.txt": "e\u0301\né\n", "test.txt": "e\u0301\n"}) / "lm"
    )
    assert decoded(data, "train") == decoded(data, "test") == [("é",)]
    assert data.tokenizers["text"].encode("e\u0301") == [4]
    assert column(data["train"], "text")[0] == "e\u0301"


def test_rows_know_their_file_across_splits_and_shards(build):
    config = single({"type": "word"}) | {"shard_mb": 0.0001}
    config["corpora"]["text"]["splits"] = {"dev": "dev.txt", "train": "t*.txt"}
    files = {"t1.txt": "a\n" * 80, "t2.txt": "b\n", "t3.txt": "c\nd\n", "dev.txt": "e\n"}
    data = loaders.load(build(config, files) / "lm")
    origins = zip(column(data["train"], "file"), column(data["train"], "line"), strict=True)
    assert list(origins)[-4:] == [(0, 80), (1, 1), (2, 1), (2, 2)]
    assert column(data["dev"], "file") == [3]


def test_leipzig_statistics_reach_the_manifest(shared, build):
    config = single({"type": "word"}, holdout={"valid": 1000})
    config["corpora"]["text"] |= {"format": "leipzig", "splits": {"train": shared / "data/leipzig"}}
    data = loaders.load(build(config) / "lm")
    assert data.manifest["statistics"] == {
        "text": {"distinct_words": 89_061, "running_words": 485_592}
    }
    assert len(data["train"]) + len(data["valid"]) + len(dropped(data)) == 29_990


def test_held_out_rows_follow_the_rows_of_the_splits_own_file(build):
    config = single({"type": "word"}, ["train", "valid"], holdout={"valid": 2})
    data = loaders.load(build(config, {"train.txt": "a\nb\nc\n", "valid.txt": "x\ny\n"}) / "lm")
    assert column(data["valid"], "file") == [1, 1, 0, 0]


def test_the_summary_names_a_pair_that_lost_every_row(build):
    rows = [{"de": "a", "fr": "a b c", "en": "a"}]
    config = parallel({"c": {"train": rows}}, [*DE_EN, ["fr", "en"]], filter={"max_ratio": 2})
    assert "NO ROW IS LEFT of c fr-en" in summary(loaders.load(build(*config) / "mt").path)


NOISE = """
def f(source, target, source_lang, target_lang, split):
    if split == "train":
        return source + " noise", target, "prompt"
    return None if split == "test" else (source, f"{target} {split}")
"""


@pytest.mark.parametrize("shard_mb", [64, 0.0001])
def test_held_out_rows_go_through_the_hook_as_rows_of_their_new_split(build, shard_mb):
    rows = pairs(*((f"d{n} valid", f"e{n}") for n in range(40)))
    config, files = parallel(
        {"c": {"train": rows, "test": pairs(("x", "y"))}},
        DE_EN,
        tokenizer={"type": "bytelevel", "vocab_size": 270},
        preprocess="h.py:f",
        holdout={"valid": 3, "test": 2},
    )
    files["h.py"] = NOISE.replace('"test"', '"test" and source != "x"')
    data = loaders.load(build(config | {"shard_mb": shard_mb}, files) / "mt")
    valid, lines_read = data["valid"].rows, column(data["valid"], "line")
    assert decoded(data, "valid") == [(f"d{n - 1} valid", f"e{n - 1} valid") for n in lines_read]
    assert len(valid) == 3 and "prompt" not in valid.ids
    assert all(source.endswith("noise") for source, _ in decoded(data, "train"))
    assert decoded(data, "test") == [("x", "y test")]
    assert [why for *_, why in dropped(data, "test")] == ["hook", "hook"]
    (account,) = data.manifest["splits"]["test"]
    assert (account["read"], account["kept"], account["held_out"]) == (3, 1, 2)


def test_a_row_with_no_token_but_its_tags_is_empty(build):
    config = phrases(source_prefix="<x>", target_prefix="<y>")
    config["datasets"]["mt"]["tokenizer"] |= {"normalize": "nmt_nfkc", "vocab_size": 200}
    config["corpora"]["phrases"]["splits"] = {"train": "train"}
    texts = [text for text in sample("train.de")[:100] if text.strip()]
    files = {"train.de": lines(["\x01", "a", *texts]), "train.en": lines(["a", "\x02", *texts])}
    data = loaders.load(build(config, files) / "mt")
    assert dropped(data) == [("phrases", 1, "empty"), ("phrases", 2, "empty")]


@pytest.mark.parametrize("shard_mb", [64, 0.05])
def test_dropped_rows_take_no_room_in_the_tokenizers_sample(tmp_path, shard_mb):
    def model(name, rows):
        tokenizer = {"type": "sentencepiece", "vocab_size": 400, "sample_mb": 0.01}
        config = single(tokenizer, clean={"dedup": True}) | {"shard_mb": shard_mb}
        data = loaders.load(build_in(tmp_path / name, config, {"train.txt": lines(rows)}) / "lm")
        return (data.tokenizers["text"].path / "sentencepiece.model").read_bytes()

    real = sample("train.en")
    assert model("clean", real) == model("spammed", real + real[:2] * 5000)
