"""`template` frames a pair after cleaning, and a rule on pairs needs both sides."""

import re

import pytest

import loaders
from loaders.errors import InputError
from tests.building import build_in, corpusmill_here, decoded, parallel, phrases, sample

TEMPLATE = "{source_lang}: {source}\n{target_lang}: {target}"
BYTES = {"type": "bytelevel", "vocab_size": 270}
PROMPTING = (
    "def f(source, target, source_lang, target_lang):\n"
    "    prompt = f'{source_lang}: {source}\\n{target_lang}: '\n"
    "    return (None, prompt + target, prompt) if source and target else None\n"
)
ROWS = [
    {"de": "Der Hund schläft.", "en": "The dog sleeps."},
    {"de": "Ein {target} steht da.", "en": "A {source} is there."},
    {"de": "Ja.", "en": "Yes, and that is all that can be said of it on a day like this."},
    {"de": "Hotel Adler", "en": "Hotel Adler"},
    {"de": "Niemand antwortet.", "en": ""},
    {"de": "Die Katze frisst.", "en": "The cat eats."},
]
TEST = [{"de": "Die Katze isst.", "en": "The cat eats."}]


def built(folder, hook=None, pairs=(("de", "en"),), **dataset):
    dataset = {"tokenizer": BYTES, **dataset} | ({"preprocess": "h.py:f"} if hook else {})
    config, files = parallel({"own": {"train": ROWS, "test": TEST}}, pairs, **dataset)
    return loaders.load(build_in(folder, config, files | {"h.py": hook or ""}) / "mt")


def test_rules_drop_what_they_drop_without_a_template(tmp_path):
    rules = {
        "tokenizer": {"type": "word"},
        "clean": {"drop_untranslated": True},
        "filter": {"max_ratio": 3, "max_len": 16},
    }
    plain = built(tmp_path / "plain", **rules)
    framed = built(tmp_path / "framed", template=TEMPLATE + " END", **rules)
    dropped = {"empty": 1, "untranslated": 1, "eval_overlap": 1, "max_ratio": 1}
    for data in (plain, framed):
        assert data.manifest["splits"]["train"][0]["dropped"] == dropped
    assert decoded(framed, "train") == [
        (None, "de: Der Hund schläft. en: The dog sleeps. END"),
        (None, "de: Ein {target} steht da. en: A {source} is there. END"),
    ]


@pytest.mark.parametrize("extra", [{}, {"dictionary": {"min_count": 1}, "segment_mb": 0.004}])
def test_the_rows_are_those_of_a_hook_that_frames_them(tmp_path, extra):
    first = loaders.load(build_in(tmp_path, phrases(template=TEMPLATE, **extra)) / "mt")
    tokenizer = {"type": "artifact", "path": str(first.path), "column": "target"}
    config = phrases(tokenizer=tokenizer, preprocess="h.py:f")
    second = loaders.load(build_in(tmp_path / "hooked", config, {"h.py": PROMPTING}) / "mt")
    for split in first:
        ours, theirs = (data[split].to_arrow() for data in (first, second))
        for column in ("source_ids", "target_ids", "prompt_ids"):
            assert ours[column].to_pylist() == theirs[column].to_pylist()
    assert first["test"].to_arrow()["target_text"].to_pylist() == sample("test.en")


def test_only_the_answer_is_learnt_and_new_text_is_framed_alike(tmp_path):
    hook = "f = lambda source, target, *_: (source.replace('Katze', 'Kuh'), target)"
    names = {"de": "German", "en": "English"}
    data = built(tmp_path, hook, template=TEMPLATE, lang_names=names, target_prefix="<mt>")
    tokenizer, (row,) = data.tokenizers["target"], data["test"]
    labels = loaders.CausalLoader(data["test"], batch_size=1).peek()["labels"]
    assert tokenizer.decode(labels[labels != -100]).strip() == "The cat eats."
    (again,) = data.make_split([TEST[0]["de"]], [TEST[0]["en"]], hook=True)
    assert again["source"] is None and again["target"].tolist() == row["target"].tolist()
    new = data.prepare(TEST[0]["de"], hook=True)
    assert new.source is None and tokenizer.dictionary[new.prompt[0]] == "<mt>"
    assert tokenizer.decode(new.prompt).rstrip() == "German: Die Kuh isst.\nEnglish:"
    assert new.prompt == row["target"][: len(new.prompt)].tolist()
    unseen = data.prepare("The cat eats.", pair=("en", "de"), hook=False)
    assert tokenizer.decode(unseen.prompt).rstrip() == "English: The cat eats.\nGerman:"


def test_held_out_rows_are_framed_in_each_direction(tmp_path):
    hook = "f = lambda source, target, a, b, split: (f'{split} {source}', target)"
    both = [["de", "en"], ["en", "de"]]
    data = built(tmp_path, hook, both, template=TEMPLATE, holdout={"valid": 1})
    table = data["valid"].to_arrow().to_pylist()
    assert [row["source_lang"] for row in table] == ["de", "en"]
    for (_, text), row in zip(decoded(data, "valid"), table, strict=True):
        sides = {"source": row["source_text"], "target": row["target_text"]}
        assert text == TEMPLATE.format(**row, **sides) and row["source_text"].startswith("valid ")


def test_a_special_token_in_a_template_needs_symbols(tmp_path):
    with pytest.raises(InputError, match=r'symbols: \["<mask>"\]'):
        built(tmp_path, template="{source}<mask>{target}")
    data = built(tmp_path, template="{source}<mask>{target}", symbols=["<mask>"])
    assert data["test"][0]["prompt"][-1] == data.tokenizers["target"].dictionary.index("<mask>")


@pytest.mark.parametrize("end", ["", "</s>", "</s>\n"])
def test_a_row_ends_with_one_eos_and_a_prompt_keeps_its_own(tmp_path, end):
    data = built(tmp_path, template="{source}</s>{target}" + end, symbols=["</s>"])
    (batch,) = loaders.CausalLoader(data["test"], batch_size=1)
    learnt = batch["labels"][batch["labels"] >= 0]
    assert data.tokenizers["target"].decode(learnt, keep_special=True) == "The cat eats.</s>"


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        ({"template": "{source} {answer}"}, "cannot name {answer}"),
        ({"template": "{target} {source}"}, "write {source} and then {target}"),
        ({"template": "{source} {target} {target}"}, "the latter once"),
        ({"template": TEMPLATE, "source_prefix": "<x>"}, "Make it `target_prefix`"),
        (
            {"template": TEMPLATE, "tokenizer": {"source": BYTES, "target": BYTES}},
            "one `tokenizer`",
        ),
        ({"template": TEMPLATE, "hook": PROMPTING}, "5 rows of own train no source, or a prompt"),
        ({"template": TEMPLATE, "hook": "f = lambda a, b, *_: (a, b, '')"}, "delete `template`"),
    ],
)
def test_a_template_that_cannot_frame_the_pair_is_refused(tmp_path, dataset, message):
    with pytest.raises(InputError, match=message):
        built(tmp_path, **dataset)


@pytest.mark.parametrize(
    ("key", "rule"),
    [
        ("filter.max_ratio", {"filter": {"max_ratio": 3}}),
        ("clean.drop_untranslated", {"clean": {"drop_untranslated": True}}),
        ("clean.dedup.side", {"clean": {"dedup": {"side": "source"}}}),
        pytest.param("clean.language", {"clean": {"language": True}}, marks=pytest.mark.slow),
        pytest.param(
            "clean.keep.alignment",
            {"clean": {"keep": {"alignment": {"min": 0}}}},
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_rule_on_pairs_refuses_a_row_without_a_source(tmp_path, key, rule):
    hook = "f = lambda source, target, *_: (None if source == 'Ja.' else source, target)"
    said = rf"1 row of own train no source, but `{key}` .*train\.de, line 3\. .*`template: "
    with pytest.raises(InputError, match=said):
        built(tmp_path, hook, **rule)
    assert not (tmp_path / "store/mt").exists()
    preview = corpusmill_here("preview", cwd=tmp_path)
    assert preview.returncode == 1
    assert re.search(said.replace("own train", "the sample of own"), preview.stderr)


def test_the_commands_take_a_framed_dataset(tmp_path):
    built(tmp_path, template="{source} => {target}", clean={"drop_untranslated": True})

    def said(*words):
        done = corpusmill_here(*words, cwd=tmp_path)
        return done.stdout + done.stderr

    assert "de: Hotel Adler\n" in said("dropped", "store/mt")
    assert "de: Hotel Adler\n" in said("preview")
    said("report", "store/mt", "--out", "page.html")
    assert "{source} =&gt; {target}" in (tmp_path / "page.html").read_text()
    assert "Pass --all-tokens" in said("export", "store/mt", "--format", "megatron", "--out", "ids")
    said("export", "store/mt", "--format", "text", "--out", "text")
    assert (tmp_path / "text/test.de-en.en").read_text() == "Die Katze isst. => The cat eats.\n"
