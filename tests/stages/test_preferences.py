"""Rows with a chosen and a rejected answer, from their files to what people are shown of them."""

import csv
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import loaders
from corpusmill.config.load import load_config
from loaders import InputError
from tests.building import build_in, corpusmill_here, lines, sample, slow, write
from tests.chats import CALL, jsonl, model_files
from tests.preferences import answer, completions, pair_votes, question, votes

EARLIER = [question("Hello"), answer("Hi."), question("Is it warm?")]
GOOD, BAD = answer("It is."), answer("No idea.")
SYSTEM = {"role": "system", "content": "Be kind."}
TRANSCRIPT = "\n\nHuman: Hello\n\nAssistant: Hi.\n\nHuman: Is it warm?\n\nAssistant:"
# By name: a record, and the corpus's keys where they are not the usual ones.
FORMS = {
    "texts": ({"prompt": EARLIER, "chosen": "It is.", "rejected": "No idea."}, {}),
    "messages": ({"prompt": EARLIER, "chosen": GOOD, "rejected": BAD}, {}),
    "lists": ({"prompt": EARLIER, "chosen": [GOOD], "rejected": [BAD]}, {}),
    "repeated": ({"prompt": EARLIER, "chosen": [*EARLIER, GOOD], "rejected": [*EARLIER, BAD]}, {}),
    "spelt": (
        {"prompt": json.dumps(EARLIER), "chosen": json.dumps([GOOD]), "rejected": "No idea."},
        {},
    ),
    "whole": ({"chosen": [*EARLIER, GOOD], "rejected": [*EARLIER, BAD]}, {"messages": None}),
    "transcripts": (
        {"chosen": f"{TRANSCRIPT} It is.", "rejected": f"{TRANSCRIPT} No idea."},
        {"messages": None},
    ),
    "transcript": ({"prompt": TRANSCRIPT, "chosen": "It is.", "rejected": "No idea."}, {}),
    "repeated transcript": (
        {"prompt": TRANSCRIPT, "chosen": f"{TRANSCRIPT} It is.", "rejected": "No idea."},
        {},
    ),
    "first question": (
        {"prompt": "Hello", "chosen": [*EARLIER, GOOD], "rejected": json.dumps([*EARLIER, BAD])},
        {},
    ),
    "whole with ids": (
        {"chosen": [*EARLIER, GOOD], "rejected": [EARLIER[0] | {"id": 2}, *EARLIER[1:], BAD]},
        {"messages": None},
    ),
    "by role": (
        {"q": "Is it warm?", "history": [["Hello", "Hi."]], "chosen": GOOD, "rejected": BAD},
        {"messages": {"user": "q"}},
    ),
}


def vote(prompt, chosen, rejected, **fields):
    return {"prompt": prompt, "chosen": chosen, "rejected": rejected, **fields}


def built(folder, config, files):
    return loaders.load(build_in(folder, config, files | model_files("smollm2")) / "dpo")


def dropped(folder):
    rows = json.loads(corpusmill_here("dropped", "store/dpo", "--json", cwd=folder).stdout)
    return {row["line"]: row for row in rows}


def test_every_form_of_a_preference_gives_the_same_row(tmp_path):
    config, files = votes(), {}
    usual = config["corpora"].pop("votes")
    for number, (record, keys) in enumerate(FORMS.values()):
        config["corpora"][f"c{number}"] = usual | keys | {"splits": {"train": f"{number}.jsonl"}}
        files[f"{number}.jsonl"] = jsonl([record])
    pq.write_table(pa.Table.from_pylist([FORMS["lists"][0]]), tmp_path / "train.parquet")
    config["corpora"]["table"] = usual | {"format": "parquet", "splits": {"train": "*.parquet"}}
    config["datasets"]["dpo"]["corpora"] = list(config["corpora"])
    data = built(tmp_path, config, files)
    assert len({str(row) for row in data["train"]}) == 1
    expected = ("It is.<|im_end|>\n", "No idea.<|im_end|>\n")
    assert completions(data["train"]) == [expected] * (len(FORMS) + 1)


def masked_words(folder, records, family="smollm2", corpus=None, **dataset):
    """Return, by row, the capital letters under `completion_mask` of each answer."""
    files = {"train.jsonl": jsonl(records), **model_files(family)}
    split = loaders.load(build_in(folder, votes(corpus, **dataset), files) / "dpo")["train"]
    return [tuple("".join(filter(str.isupper, x)) for x in both) for both in completions(split)]


@pytest.mark.parametrize(
    ("family", "keys", "learn", "expected"),
    [
        ("smollm2", {}, "all", [("AAAAQB", "CQD"), ("AAAAQB", "D"), ("CCQB", "CQD")]),
        ("smollm2", {}, "last", [("B", "D")] * 3),
        slow("smollm2", {"weight": 0}, "all", [("B", "D")] * 3),
        slow("qwen3", {"reasoning_content": "hm"}, "all", [("B", "D")] * 3),
    ],
)
def test_the_mask_of_each_answer_starts_at_its_first_turn_that_is_learnt(
    tmp_path, family, keys, learn, expected
):
    def turns(first, last):
        return [answer(first) | keys, question("Q"), answer(last)]

    records = [
        vote("why?", turns("A A A A", "B"), turns("C", "D")),
        vote("why?", turns("A A A A", "B"), "D"),
        vote("why?", turns("CC", "B"), turns("C", "D")),
    ]
    assert masked_words(tmp_path, records, family, chat={"learn": learn}) == expected


def test_conversations_that_part_at_a_later_question_are_masked_from_the_answer_before(tmp_path):
    start = [question("why?"), answer("a"), question("how?"), answer("A")]
    chosen, rejected = [question("B B B B"), answer("C")], [question("D"), answer("E")]
    record = {"chosen": start + chosen, "rejected": start + rejected}
    assert masked_words(tmp_path, [record], corpus={"messages": None}) == [("ABBBBC", "ADE")]


def test_a_token_that_joins_the_prompt_to_one_answer_starts_the_mask_of_both(tmp_path):
    template = (
        "{% for x in messages %}{{ x.role }}: {{ x.content }}</s>{% endfor %}"
        "{% if add_generation_prompt %}assistant: {% endif %}"
    )
    records = [vote("Why?", "the end", "~"), vote("Why?", "~", "the end")]
    files = {"train.jsonl": jsonl(records), **model_files("mistral", template)}
    split = loaders.load(build_in(tmp_path, votes(), files) / "dpo")["train"]
    row = split.to_pandas().iloc[0]
    assert row["chosen_loss_spans"][0] + 1 == row["rejected_loss_spans"][0]
    both = " the end</s>", " ~</s>"
    assert completions(split) == [both, both[::-1]]


def test_answers_to_an_empty_prompt_are_dropped(tmp_path):
    records = [vote("Why?", "So.", "No."), vote("", "So.", "No."), vote(None, "So.", "No.")]
    assert len(built(tmp_path, votes(), {"train.jsonl": jsonl(records)})["train"]) == 1
    assert [row["reason"] for row in dropped(tmp_path).values()] == ["empty", "empty"]


@pytest.mark.parametrize("start", [EARLIER, [SYSTEM, EARLIER[-1]], [question("Is it warm? ")]])
def test_an_answer_that_has_another_prompt_is_refused(tmp_path, start):
    files = {"train.jsonl": jsonl([vote("Is it warm?", [*start, GOOD], [*start, BAD])])}
    with pytest.raises(InputError, match=r"line 1: the answer 'chosen': .* delete `messages`"):
        built(tmp_path, votes(), files)
    data = built(tmp_path, votes({"messages": None}), files)
    assert completions(data["train"]) == [("It is.<|im_end|>\n", "No idea.<|im_end|>\n")]


def called(**arguments):
    call = CALL | {"function": {"name": "fly", "arguments": arguments}}
    return answer("") | {"tool_calls": [call]}


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    """A folder in which rules have judged some conversations."""
    train = [
        vote("Why? " * 100, "It is so.", "Who knows."),
        vote("Why? " * 100, "It is so.", "Ask again."),  # another rejected answer, so no duplicate
        vote("Why? " * 100, "It is so.", "Who knows."),
        vote("When?", "Soon.", "Soon."),
        vote("Where?", "Here.", None),
        vote("Where?", "", "There."),
        vote("How?", "So.", "Like this. " * 200),
        vote("Who?", "I.", "You."),
        vote("Fly.", called(start="Bonn", end="Rome"), called(end="Bonn", start="Rome")),
    ]
    config = votes(
        {"splits": {"train": "train.jsonl", "valid": "valid.jsonl"}},
        clean={"dedup": True, "max_chars": 1000},
    )
    valid = [vote("Who?", "We.", "They."), vote("What?", "This.", "")]
    files = {"train.jsonl": jsonl(train), "valid.jsonl": jsonl(valid)}
    build_in(folder := tmp_path_factory.mktemp("votes"), config, files | model_files("qwen2_5"))
    return folder


def test_a_row_is_kept_or_dropped_whole(judged):
    rows = dropped(judged)
    assert {line: row["reason"] for line, row in rows.items()} == {
        3: "duplicate",
        4: "same_answers",
        5: "no_answer",
        6: "no_answer",
        7: "max_chars",
        8: "eval_overlap",
    }
    assert rows[3]["match_line"] == 1
    assert "It is so." in rows[3]["chosen"] and "Who knows." in rows[3]["rejected"]
    assert loaders.load(judged / "store/dpo")["train"].to_pandas()["line"].tolist() == [1, 2, 9]


def test_a_loader_leaves_out_an_evaluation_row_that_lacks_an_answer(judged):
    with pytest.warns(UserWarning, match="1 of the 2 rows of valid have no label"):
        assert len(completions(loaders.load(judged / "store/dpo")["valid"])) == 1


@pytest.mark.parametrize("words", [["dropped", "store/dpo"], ["preview", "dpo"]])
def test_a_listing_shows_both_answers_after_a_long_prompt(judged, words):
    shown = corpusmill_here(*words, cwd=judged).stdout.splitlines()
    assert any(x.startswith("    chosen: ") and "It is so." in x for x in shown)
    assert any(x.startswith("    rejected: ") and "Who knows." in x for x in shown)
    assert not any("en-en" in line for line in shown)


def test_new_text_is_a_plain_conversation(judged):
    data = loaders.load(judged / "store/dpo")
    decode = data.tokenizers["chosen"].decode
    prompt = data.prepare([question("Hello")]).source
    assert decode(prompt, keep_special=True).endswith("Hello<|im_end|>\n<|im_start|>assistant\n")
    split = data.make_split([[question("Hello"), GOOD]])
    (labels,) = loaders.CausalLoader(split, batch_size=1).peek()["labels"]
    assert decode(labels[labels >= 0]) == "It is."


@pytest.mark.slow
def test_reports_exports_and_diffs_have_both_answers(judged, tmp_path):
    def run(*words):
        return corpusmill_here(*words, cwd=judged)

    assert run("report", "store/dpo", "--out", tmp_path / "page.html").returncode == 0
    assert "same_answers" in (tmp_path / "page.html").read_text()
    assert (
        run("export", "store/dpo", "--format", "parquet", "--out", tmp_path / "p").returncode == 0
    )
    frame = loaders.load(judged / "store/dpo")["train"].to_arrow()
    assert pq.read_table(tmp_path / "p/data/train").to_pylist() == frame.to_pylist()
    assert {"chosen_ids", "rejected_text", "rejected_loss_spans"} < set(frame.column_names)
    assert (
        run("export", "store/dpo", "--format", "tokenizer", "--out", tmp_path / "t").returncode == 0
    )
    for format in "fairseq", "megatron", "text":
        refusal = run("export", "store/dpo", "--format", format, "--out", tmp_path / format).stderr
        assert "cannot tell a trainer which is which. Use --format parquet" in refusal
    assert "the version is confirmed" in run("rebuild", "store/dpo").stdout

    old = loaders.load(judged / "store/dpo").version
    config = json.loads((judged / "config.yaml").read_text())
    config["datasets"]["dpo"]["tokenizer"] = {"type": "artifact", "path": str(judged / "store/dpo")}
    files = {x: (judged / x).read_text() for x in ("train.jsonl", "valid.jsonl")}
    files["train.jsonl"] = files["train.jsonl"].replace("Ask again.", "Ask later.")
    store = build_in(tmp_path, config, files)
    shown = run("diff", f"store/dpo@{old}", store / "dpo", "--rows").stdout
    assert "Ask again." in shown and "Ask later." in shown


def test_a_hook_gets_the_conversation_of_each_answer(tmp_path):
    hook = """
def loud(messages, lang):
    if messages[-1]["content"] != "Drop":
        return [{"role": x["role"], "content": x["content"].upper()} for x in messages]
"""
    train = [vote(EARLIER, "Yes", "No"), vote(EARLIER, "Yes", "Drop"), vote("Why?", "So", "SO")]
    files = {"train.jsonl": jsonl([*train, vote("Why?", "So", None)]), "hook.py": hook}
    data = built(tmp_path, votes(preprocess="hook.py:loud"), files)
    assert completions(data["train"]) == [("YES<|im_end|>\n", "NO<|im_end|>\n")]
    reasons = {line: row["reason"] for line, row in dropped(tmp_path).items()}
    assert reasons == {2: "hook", 3: "same_answers", 4: "no_answer"}


TRIPLES = [
    ("the dog", "der Hund", "die Katze"),
    ("the dog", "der Hund", "the dog the dog the dog the dog"),  # it may be as bad as it likes
    ("the dog", "der Hund", "die Katze"),
    ("the cat", "die Katze", "die Katze"),
    ("the cat", "die Katze", ""),
    ("the cat", "the cat", "die Katze"),
]


@pytest.mark.parametrize("format", ["jsonl", "tsv", slow("csv"), slow("json"), slow("parquet")])
def test_a_pair_takes_a_second_target(tmp_path, format):
    records = [dict(zip(("source", "good", "bad"), row, strict=True)) for row in TRIPLES]
    csv.writer(table := io.StringIO()).writerows([records[0], *TRIPLES])
    pq.write_table(pa.Table.from_pylist(records), tmp_path / "train.parquet")
    files = {
        "train.jsonl": jsonl(records),
        "train.json": json.dumps(records),
        "train.tsv": lines(map("\t".join, [records[0], *TRIPLES])),
        "train.csv": table.getvalue(),
    }
    rules = {"clean": {"dedup": True, "drop_untranslated": True}, "filter": {"max_ratio": 2}}
    data = loaders.load(build_in(tmp_path, pair_votes(format, **rules), files) / "dpo")
    assert completions(data["train"].select(pair=["en", "de"])) == [
        (f"{good} <eos>", f"{bad} <eos>") for _, good, bad in TRIPLES[:2]
    ]
    reasons = [row["reason"] for _, row in sorted(dropped(tmp_path).items())]
    assert reasons == ["duplicate", "same_answers", "empty", "untranslated"]
    prompt = data.prepare("the dog").prompt
    assert data.tokenizers["target"].decode(prompt) == "en the dog de"


@pytest.mark.slow
def test_every_rule_a_score_and_a_hook_take_pairs_with_a_second_target(tmp_path):
    rows = list(zip(sample("train.en"), sample("train.de"), sample("train.de")[::-1], strict=True))
    records = [dict(zip(("source", "good", "bad"), row, strict=True)) for row in rows]
    code = """
import pyarrow.compute as pc
def loud(source, target, source_lang, target_lang):
    return source, target.upper()
def size(table):
    return pc.utf8_length(table["rejected"])
"""
    config = pair_votes(
        preprocess="code.py:loud",
        scores={"size": {"function": "code.py:size"}},
        clean={"near_dedup": True, "keep": {"alignment": {"top": 0.9}, "size": {"max": 80}}},
        holdout={"valid": 5},
        target_prefix="<good>",
        keep_text=True,
        tokenizer={"type": "sentencepiece", "vocab_size": 400},
    )
    files = {"train.jsonl": jsonl(records), "code.py": code}
    data = loaders.load(build_in(tmp_path, config | {"shard_mb": 0.02}, files) / "dpo")
    assert len(data["valid"]) == 5
    for split in data.values():
        frame = split.to_pandas()
        expected = [tuple(x.strip().upper() for x in rows[line - 1][1:]) for line in frame["line"]]
        assert [
            tuple(x.removesuffix("</s>").strip() for x in both) for both in completions(split)
        ] == expected
        assert frame["size"].tolist() == frame["rejected_text"].str.len().tolist()
        assert 0 < frame["size"].max() <= 80


@pytest.mark.parametrize(
    ("record", "fault"),
    [
        ({"chosen": [GOOD], "rejected": [BAD]}, "do not start with the same question"),
        ({"chosen": [question("A?"), GOOD], "rejected": [question("B?"), BAD]}, "same question"),
        ({"chosen": [SYSTEM, *EARLIER, GOOD], "rejected": [*EARLIER, BAD]}, "system message"),
        ({"chosen": "It is.", "rejected": "No idea."}, "must be a list of objects"),
    ],
)
def test_answers_without_a_prompt_are_refused(tmp_path, record, fault):
    cure = "name their prompt with `messages`"
    with pytest.raises(InputError, match=f"train.jsonl, line 1: .*{fault}.*{cure}"):
        built(tmp_path, votes({"messages": None}), {"train.jsonl": jsonl([record])})


@pytest.mark.parametrize("format", ["jsonl", "parquet"])
@pytest.mark.parametrize("is_chat", [True, False])
def test_a_misspelt_place_is_told_with_its_own_key(tmp_path, format, is_chat):
    record = vote("Why?", "So.", "No.", source="the dog", good="der Hund")
    pq.write_table(pa.Table.from_pylist([record]), tmp_path / "train.parquet")
    corpus = {"format": format, "rejected": "worse", "splits": {"train": f"train.{format}"}}
    config = votes(corpus) if is_chat else pair_votes(corpus=corpus)
    with pytest.raises(InputError, match=r"'worse'.* Correct `rejected`"):
        built(tmp_path, config, {"train.jsonl": jsonl([record])})


@pytest.mark.parametrize(("side", "lines"), [("target", [1, 2]), ("source", [3])])
def test_overlap_by_the_target_compares_both_answers(tmp_path, side, lines):
    train = [("a", "gut", "b"), ("c", "d", "gut"), ("good", "e", "f"), ("g", "h", "i")]
    files = {
        f"{split}.jsonl": jsonl(dict(zip(("source", "good", "bad"), x, strict=True)) for x in rows)
        for split, rows in {"train": train, "test": [("good", "gut", "a")]}.items()
    }
    config = pair_votes(
        corpus={"splits": {"train": "train.jsonl", "test": "test.jsonl"}},
        clean={"drop_eval_overlap": {"side": side}},
        filter={"max_unknown_share": 1},
    )
    build_in(tmp_path, config, files)
    assert sorted(dropped(tmp_path)) == lines


def with_plain_corpus():
    config = votes(corpora=["votes", "talks"])
    config["corpora"]["talks"] = config["corpora"]["votes"] | {"chosen": None, "rejected": None}
    return config


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (votes({"chosen": None}), "give both `chosen` and `rejected`"),
        (votes({"messages": {"user": "q", "assistant": "a"}}), "delete `messages.assistant`"),
        (votes({"fields": {"chosen": "id"}}), "Rename that field"),
        (votes(has_rejected=True), "has_rejected: unknown key"),
        (votes(chat=False), "need `chat: true`"),
        (votes(chat={"learn": "none"}), "keeps no answer"),
        (with_plain_corpus(), "its corpus 'talks' has none"),
        (pair_votes(template=None), "`pairs` and a `template`"),
        (pair_votes(pairs="all"), "supplies targets in de and in en"),
        (pair_votes(corpus={"chosen": "good"}), "delete `chosen`"),
    ],
)
def test_a_config_that_gives_no_preferences_is_refused(tmp_path, config, message):
    with pytest.raises(InputError, match=message):
        load_config(write(tmp_path, config))
