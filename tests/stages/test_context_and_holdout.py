"""`context` and `holdout.by`, against a plain loop over the rows, and `holdout.from`."""

import json
import random
from collections import defaultdict

import pytest

import loaders
from corpusmill.config.load import validated
from loaders.errors import InputError
from tests.building import build_in, corpusmill, corpusmill_here, decoded, lines, slow, write

CONTEXT = {"by": "doc", "before": 2, "separator": " | "}
TINY_SHARDS = {"shard_mb": 0.002}


def records(count=90, seed=0):
    """No word comes twice. Documents mostly go on, but also come back, and some rows have none."""
    rng, found, doc = random.Random(seed), [], "d0"
    for number in range(count):
        doc = doc if rng.random() < 0.7 else f"d{rng.randrange(16)}"
        words = range(rng.choice([1, 2, 2, 3, 6]))
        sides = {x: " ".join(f"{x}{number}w{n}" for n in words) for x in ("de", "en", "fr")}
        found.append({**sides, "doc": rng.choice([doc] * 14 + [None, ""]), "score": rng.random()})
    return found


ROWS = records()


def config_of(top=None, splits=None, **dataset):
    corpus = {
        "format": "jsonl",
        "columns": {lang: lang for lang in ("de", "en", "fr")},
        "fields": {"doc": "doc", "score": {"from": "score", "type": "number"}},
        "splits": splits or {"train": "train.jsonl"},
    }
    defaults = {"corpora": ["news"], "pairs": [["de", "en"]], "tokenizer": {"type": "word"}}
    defaults |= {"symbols": ["|"], "keep_text": True}
    return {"corpora": {"news": corpus}, "datasets": {"mt": defaults | dataset}, **(top or {})}


def built(folder, rows=ROWS, files=None, **keys):
    files = {"train.jsonl": lines(map(json.dumps, rows)), **(files or {})}
    return loaders.load(build_in(folder, config_of(**keys), files) / "mt")


def table(split, *columns):
    return [tuple(row.values()) for row in split.to_arrow().select(columns).to_pylist()]


def texts(split):
    return table(split, "source_text", "target_text")


def rows_in(split):
    return [ROWS[line - 1] for (line,) in table(split, "line")]


def with_context(rows, before=2):
    seen, found = defaultdict(list), []
    for row in rows:
        earlier = seen[row["doc"]] if row["doc"] else []
        earlier.append(row)
        found.append(tuple(" | ".join(x[s] for x in earlier[-before - 1 :]) for s in ("de", "en")))
    return found


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    """Rules on fields and on tokens drop rows, and whole documents are held out."""
    keys = {"clean": {"keep": {"score": {"min": 0.3}}}, "filter": {"max_len": 3}}
    keys |= {"context": CONTEXT, "holdout": {"valid": 8}}
    return built(tmp_path_factory.mktemp("base"), **keys), keys


def test_context_is_made_of_the_rows_that_stay_and_no_rule_judges_it(base):
    data, _ = base
    held = {row["doc"] for row in rows_in(data["valid"])} - {None, ""}
    staying = [row for row in ROWS if row["score"] >= 0.3 and row not in rows_in(data["valid"])]
    assert not held & {row["doc"] for row in staying}
    wanted = with_context([row for row in staying if row["de"].count(" ") < 3])
    assert decoded(data, "train") == texts(data["train"]) == wanted
    assert max(source.count("|") for source, _ in wanted) == 2
    assert texts(data["valid"]) == with_context(rows_in(data["valid"]))
    counts = data.metadata
    assert counts["splits.train.tokens.source"] == sum(len(x.split()) for x, _ in wanted)


@pytest.mark.slow
def test_the_version_is_the_same_for_any_shard_size(base, tmp_path, monkeypatch):
    monkeypatch.setattr("corpusmill.shards.reduction.FAN_IN", 3)
    data, keys = base
    assert built(tmp_path, top=TINY_SHARDS, **keys).version == data.version


def test_new_text_gets_its_context_from_the_field(base):
    data, _ = base
    rows = rows_in(data["train"])
    sides, docs = [[row[x] for row in rows] for x in ("de", "en")], [row["doc"] for row in rows]
    ids = "source_ids", "target_ids"
    assert table(data.make_split(*sides, fields={"doc": docs}), *ids) == table(data["train"], *ids)
    unanswered = table(data.make_split(sides[0], fields={"doc": docs}), *ids)
    assert unanswered == [(source, []) for source, _ in table(data["train"], *ids)]


def test_a_separator_that_the_vocabulary_lacks_is_refused(tmp_path):
    """No tokenizer learns it, and its unknown ids are too few for the warning about those."""
    with pytest.raises(InputError, match=r"lacks '\|' of context.separator.*`symbols`"):
        built(tmp_path, ROWS[:9], context=CONTEXT, symbols=[])


HOOK = """
def prepare(source, target, source_lang, target_lang, split):
    return None if source.startswith("de7") else (f"{split} {source}", target)
"""


@pytest.mark.slow
def test_context_follows_the_hook_in_every_split_and_comes_before_a_template(tmp_path):
    test = records(12, seed=1)
    test = [row | {"de": f"t{row['de']}", "en": f"t{row['en']}"} for row in test]
    data = built(
        tmp_path,
        files={"hook.py": HOOK, "test.jsonl": lines(map(json.dumps, test))},
        top=TINY_SHARDS,
        splits={"train": "train.jsonl", "test": "test.jsonl"},
        preprocess="hook.py:prepare",
        template="Q {source} A {target}",
        context=CONTEXT | {"before": 9},
        holdout={"valid": 20},
    )
    for split in data:
        rows = test if split == "test" else rows_in(data[split])
        wanted = with_context([row | {"de": f"{split} {row['de']}"} for row in rows], 9)
        assert texts(data[split]) == wanted and f"{split} de7" not in str(wanted)
    framed = [(None, f"Q {source} A {target}") for source, target in texts(data["train"])]
    assert decoded(data, "train") == framed


@pytest.mark.slow
def test_snakemake_builds_the_same_and_a_dropped_row_is_shown_without_context(base, tmp_path):
    data, keys = base
    config = config_of(top={"shard_mb": 0.006}, **keys)
    config["datasets"]["arm"] = config["datasets"]["mt"] | {
        "holdout": {"valid": {"from": "store/mt"}}
    }
    write(tmp_path, config, {"train.jsonl": lines(map(json.dumps, ROWS))})
    done = corpusmill("build", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert {loaders.load(tmp_path / "store" / x).version for x in ("mt", "arm")} == {data.version}
    dropped = json.loads(corpusmill_here("dropped", "store/mt", "--json", cwd=tmp_path).stdout)
    assert dropped and all(row["source"] == ROWS[row["line"] - 1]["de"] for row in dropped)
    for words in ("rebuild", "store/arm"), ("report", "store/arm"), ("preview", "arm"):
        done = corpusmill_here(*words, cwd=tmp_path)
        assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("top", [{}, slow({"shard_mb": 0.004})])
def test_no_document_is_in_two_splits_of_any_pair_whatever_the_order_of_the_rows(tmp_path, top):
    holdout = {"valid": {"rows": 10, "by": "doc"}, "test": {"rows": 5, "by": "doc"}, "dev": 3}
    rows = [row | {"fr": row["fr"] * (number % 3 == 0)} for number, row in enumerate(ROWS)]
    keys = {"top": top, "holdout": holdout, "pairs": [["de", "en"], ["fr", "en"]]}
    data = built(tmp_path / "a", rows, **keys)
    docs = {split: {x for (x,) in table(data[split], "doc") if x} for split in data}
    assert not docs["valid"] & docs["test"]
    assert not (docs["valid"] | docs["test"]) & (docs["train"] | docs["dev"])
    for split, least in ("valid", 10), ("test", 5), ("dev", 3):
        french = table(data[split].select(pair=("fr", "en")), "doc")
        assert least <= len(french) < least + max(map(french.count, french))
    if top:
        turned = built(tmp_path / "b", rows[::-1], **keys)
        assert all(sorted(texts(turned[x])) == sorted(texts(data[x])) for x in data)


def taking(data, **keys):
    return {"holdout": {"valid": {"from": str(data.path)}}, **keys}


def test_an_arm_with_other_rules_has_the_same_rows_and_trains_on_none_of_their_documents(
    base, tmp_path
):
    data, _ = base
    rows = rows_in(data["valid"])
    arm = built(tmp_path, top=TINY_SHARDS, **taking(data, clean={"keep": {"score": {"max": 0.6}}}))
    assert texts(arm["valid"]) == [(row["de"], row["en"]) for row in rows]
    assert any(row["score"] > 0.6 for row in rows)
    held = {row["doc"] for row in rows} - {None, ""}
    passing = [row for row in ROWS if row["score"] <= 0.6 and row not in rows]
    assert rows_in(arm["train"]) == [row for row in passing if row["doc"] not in held] != passing


@pytest.mark.slow
def test_held_out_rows_are_found_in_a_file_that_has_changed_and_their_copies_go(tmp_path):
    own = {"valid.jsonl": lines([json.dumps(ROWS[0] | {"de": "eigen", "en": "own"})])}
    keys = {"files": own, "splits": {"train": "train.jsonl", "valid": "valid.jsonl"}}
    first = built(tmp_path, holdout={"valid": 10}, **keys)
    half = ROWS[0] | {"de": texts(first["valid"])[-1][0], "en": "another translation"}
    keys |= {"holdout": {"valid": {"from": "store/mt"}, "test": 4}}
    grown = built(tmp_path, [half, *ROWS, *ROWS], **keys)
    assert texts(grown["valid"]) == texts(first["valid"]) and len(grown["test"]) == 4
    held = {source for split in ("valid", "test") for source, _ in texts(grown[split])}
    assert sorted(table(grown["train"], "source_text")) == sorted(
        (row["de"],) for row in ROWS * 2 if row["de"] not in held
    )
    assert built(tmp_path, [half, *ROWS, *ROWS], **keys).version == grown.version
    with pytest.raises(
        InputError, match=r"lacks \d+ of the 11 rows .*train.jsonl:\d+ of the corpus"
    ):
        built(tmp_path, ROWS[:20], **keys)


@pytest.mark.slow
def test_a_row_that_the_arm_removes_is_not_taken_back(base, tmp_path):
    data, _ = base
    gone, *others = rows_in(data["valid"])
    hook = f"def prepare(s, t, *_):\n    return None if s == {gone['de']!r} else (s, t)\n"
    hook = hook.replace("*_", "source_lang, target_lang")
    arm = built(tmp_path, files={"hook.py": hook}, **taking(data, preprocess="hook.py:prepare"))
    assert rows_in(arm["valid"]) == others and gone not in rows_in(arm["train"])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"context": {"by": "docs"}}, "context.by: no corpus has the field 'docs'. Did you mean"),
        ({"holdout": {"valid": {"rows": 1, "by": "url"}}}, "holdout.valid.by: no corpus has"),
        ({"holdout": {"valid": {"by": "doc"}}}, "give `rows`, or `from`"),
        ({"holdout": {"valid": {"rows": 1, "from": "store/a"}}}, "`from` decides the rows"),
    ],
)
def test_a_config_that_cannot_be_meant_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        validated(config_of(**keys), "config")


@pytest.mark.slow
def test_what_shows_only_in_the_build_is_refused_with_a_cure(base, tmp_path):
    reference = {"from": str(base[0].path)}
    hook = "def prepare(s, t, source_lang, target_lang):\n    return None, f'{s} {t}', s\n"
    for keys, message in (
        ({"holdout": {"valid": {"rows": 91, "by": "doc"}}}, "only 90 left in documents"),
        ({"holdout": {"dev": reference}}, "has no split 'dev'. Name the split as it does"),
        ({"holdout": {"valid": {"from": "store/none"}}}, "holdout.valid.from: "),
        ({"holdout": {"valid": reference}, "pairs": [["fr", "en"]]}, "are de-en, which this"),
        ({"context": CONTEXT, "preprocess": "hook.py:prepare"}, "line 1: the hook gave a prompt"),
    ):
        with pytest.raises(InputError, match=message):
            built(tmp_path, files={"hook.py": hook}, **keys)
