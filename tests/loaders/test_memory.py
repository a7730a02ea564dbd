import json
import os
import pickle
import shutil

import pytest

import loaders
from loaders.errors import InputError
from tests.building import build_in

DE = ["Ein Hund läuft.", "  zwei\tKatzen ", "DROP das", "ALONE bitte", "ASK wer <formal> ist"]
EN = ["A dog runs.", "two cats\r", "drop it", "alone please", "who it is"]
FR = ["Un chien court.", "deux chats", "laisse", "seul", "qui est-ce"]
HOOK = """
import os
os.environ["HOOK_RAN"] = "yes"

def prepare(source, target, source_lang, target_lang, split, corpus):
    if "DROP" in source:
        return None
    if "ALONE" in source:
        return None, target
    if "ASK" in source:
        return source, f"Answer:\\n{target}", "Answer:\\n"
    return f"{source.lower()} {split} {corpus}", f"{target} {target_lang}"
"""
WORDS = {"type": "word", "splitter": "whitespace", "min_count": 1}
DE_EN = {"pair": ("de", "en"), "corpus": "real"}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    splits = {"train": "t", "test": "t"}
    corpus = {"format": "parallel", "langs": ["de", "en", "fr"], "splits": splits}
    tagged = {
        "corpora": ["real", "back"],
        "pairs": [["de", "en"], ["de", "fr"]],
        "tokenizer": {"type": "bytelevel", "vocab_size": 280, "min_count": 1},
        "dictionary": {"min_count": 1},
        "symbols": ["<formal>"],
        "source_prefix": "<from:{source_lang}>",
        "target_prefix": "<to:{target_lang}>",
        "preprocess": "hook.py:prepare",
    }
    config = {
        "corpora": {
            "real": corpus,
            "back": {**corpus, "pairs": [["de", "en"]], "source_prefix": "<BT>"},
        },
        "datasets": {
            "tagged": tagged,
            "plain": {"corpora": ["real"], "pairs": [["de", "en"]], "tokenizer": WORDS},
            "single": {
                "corpora": ["real"],
                "lang": "de",
                "tokenizer": {"type": "bytelevel", "vocab_size": 270, "min_count": 1},
            },
        },
    }
    for dataset in config["datasets"].values():
        dataset["clean"] = {"drop_eval_overlap": False}  # both splits have the same rows
    files = {"t.de": "\n".join(DE), "t.en": "\n".join(EN), "t.fr": "\n".join(FR), "hook.py": HOOK}
    return build_in(tmp_path_factory.mktemp("memory"), config, files)


def as_lists(batches):
    return [{k: v.tolist() if hasattr(v, "tolist") else v for k, v in b.items()} for b in batches]


@pytest.mark.parametrize(
    ("pair", "corpus", "target"),
    [(("de", "en"), "real", EN), (("de", "fr"), None, FR), (None, "back", EN)],
)
def test_new_text_becomes_exactly_the_rows_that_the_build_stored(store, pair, corpus, target):
    data = loaders.load(store / "tagged")
    built = data["test"].select(pair=pair, corpus=corpus)
    made = data.make_split(DE, target, pair=pair, corpus=corpus, hook=True)
    assert len(made) == 4 and as_lists(made) == as_lists(built)
    differing = ["file", "source_text", "target_text"]  # New text is kept as it was given.
    assert made.to_arrow().drop_columns(differing).equals(built.to_arrow().drop_columns(differing))
    assert made.classes[:, 1:].tolist() == built.classes[:, 1:].tolist()

    sentences = [data.prepare(text, pair=pair, corpus=corpus, hook=True) for text in DE]
    assert sentences.pop(2) is None
    expected = [(row["source"], row["prompt"]) for row in as_lists(built)]
    assert [(sentence.source, sentence.prompt) for sentence in sentences] == expected
    assert sentences[2].source is None and len(sentences[3].prompt) > len(sentences[0].prompt) == 1


@pytest.mark.parametrize(
    ("dataset", "loader", "options"),
    [
        ("plain", "PairLoader", {"max_tokens": 12, "with_reference": True}),
        ("single", "MaskedLoader", {"batch_size": 2}),
        ("single", "PackedLoader", {"batch_size": 2, "seq_len": 8}),
        ("single", "WindowLoader", {"batch_size": 2, "seq_len": 4, "tail": "pad"}),
    ],
)
def test_every_loader_takes_a_split_made_in_memory(store, dataset, loader, options):
    data = loaders.load(store / dataset)
    made = data.make_split(DE, EN) if dataset == "plain" else data.make_split(iter(DE))
    made = pickle.loads(pickle.dumps(made))
    ours, built = (as_lists(getattr(loaders, loader)(s, **options)) for s in (made, data["test"]))
    assert ours and ours == built


def test_the_hook_runs_only_when_asked_for(store, monkeypatch):
    monkeypatch.setenv("HOOK_RAN", "no")
    data = loaders.load(store / "tagged")
    assert data.metadata and len(data["train"].to_pandas())
    with pytest.raises(InputError, match=r"hook=True.*hook=False"):
        data.prepare("DROP das", **DE_EN)
    with pytest.raises(InputError, match=r"hook=True.*hook=False"):
        data.make_split(DE, EN, **DE_EN)
    unasked = data.prepare("DROP das", **DE_EN, hook=False)
    assert unasked.source[1:] == data.tokenizers["source"].encode("DROP das")
    assert os.environ["HOOK_RAN"] == "no"
    assert data.prepare("DROP das", **DE_EN, hook=True) is None
    assert os.environ["HOOK_RAN"] == "yes"


def test_a_new_prompt_ends_before_a_space_that_belongs_to_the_answer(tmp_path):
    hook = "def f(source, target, *_):\n    return None, f'{source}: {target}', f'{source}: '"
    corpus = {"format": "parallel", "langs": ["de", "en"], "splits": {"train": "t"}}
    dataset = {"corpora": ["c"], "pairs": [["de", "en"]], "preprocess": "hook.py:f"}
    dataset["tokenizer"] = {"type": "bytelevel", "vocab_size": 270, "min_count": 1}
    files = {"t.de": "Hund\nKuh", "t.en": "a dog\na cow", "hook.py": hook}
    config = {"corpora": {"c": corpus}, "datasets": {"d": dataset}}
    data = loaders.load(build_in(tmp_path, config, files) / "d")
    prompt, encode = data.prepare("Hund", hook=True).prompt, data.tokenizers["target"].encode
    assert prompt == encode("Hund:") == encode("Hund: a dog")[: len(prompt)] != encode("Hund: ")


def test_an_edited_hook_is_not_run(store, tmp_path):
    copy = shutil.copytree(loaders.load(store / "tagged").path, tmp_path / "copy")
    (copy / "hook/__hook__.py").unlink()
    (copy / "hook/__hook__.py").write_text(HOOK.replace("DROP", "KEEP"))
    with pytest.raises(InputError, match=r"__hook__\.py is damaged"):
        loaders.load(copy).prepare("x", **DE_EN, hook=True)


@pytest.mark.parametrize("choice", [{}, {"pair": ("de", "en")}, {"corpus": "real"}])
def test_text_that_could_take_different_tags_is_refused(store, choice):
    with pytest.raises(InputError, match=r"Say which.*pair=\('de', 'en'\), corpus='real'"):
        loaders.load(store / "tagged").prepare("x", hook=False, **choice)


@pytest.mark.parametrize(
    ("dataset", "lists", "message"),
    [
        ("plain", (DE, EN[:4]), "source has 5 rows and target has 4"),
        ("plain", ("ab", "cd"), "list of strings"),
        ("plain", (["a", "b"], ["a", float("nan")]), r"target\[1\] is nan"),
        ("plain", (["a\ud800"],), r"source\[0\].*surrogate"),
        ("single", (DE, EN), "one column"),
    ],
)
def test_lists_that_are_not_rows_are_refused(store, dataset, lists, message):
    with pytest.raises(InputError, match=message):
        loaders.load(store / dataset).make_split(*lists)


def test_a_splits_version_follows_its_content(store):
    data = loaders.load(store / "plain")
    lists = [(DE, EN), (DE, FR), (DE,), (DE[:4], EN[:4]), ([],), (DE, EN)]
    versions = [data.make_split(*columns).version for columns in lists]
    assert versions[0] == versions[-1] and len(set(versions)) == 5


@pytest.mark.parametrize("corpus_format", ["lines", "documents", "jsonl"])
def test_white_space_is_treated_as_the_corpus_format_treats_it(build, corpus_format):
    text = " two words \r\n"
    corpus = {"format": corpus_format, "splits": {"train": "t"}}
    corpus |= {"columns": {"en": "text"}} if corpus_format == "jsonl" else {"lang": "en"}
    tokenizer = {"type": "bytelevel", "vocab_size": 262, "min_count": 1}
    dataset = {"corpora": ["c"], "lang": "en", "tokenizer": tokenizer}
    files = {"t": (json.dumps({"text": text}) if corpus_format == "jsonl" else text).encode()}
    data = loaders.load(build({"corpora": {"c": corpus}, "datasets": {"d": dataset}}, files) / "d")
    assert data.prepare(text).source == data["train"][0]["text"].tolist()


def test_corpora_with_the_same_tags_differ_only_for_a_hook_that_asks(build):
    corpus = {"format": "lines", "lang": "en", "splits": {"train": "t"}}
    dataset = {"corpora": ["a", "b"], "lang": "en", "tokenizer": WORDS, "preprocess": "h.py:f"}
    files = {"t": "a b", "h.py": "def f(text, lang, corpus): return corpus"}
    store = build({"corpora": {"a": corpus, "b": corpus}, "datasets": {"d": dataset}}, files)
    data = loaders.load(store / "d")
    encode = data.tokenizers["text"].encode
    assert data.prepare("a b", hook=False).source == encode("a b")
    assert data.prepare("a", corpus="b", hook=True).source == encode("b") != encode("a")
    with pytest.raises(InputError, match="Say which"):
        data.prepare("a", hook=True)


def test_spacy_splits_each_column_by_its_own_language(build):
    pytest.importorskip("spacy")
    corpus = {"format": "parallel", "langs": ["de", "en"], "splits": {"train": "t"}}
    dataset = {"corpora": ["c"], "tokenizer": {**WORDS, "splitter": "spacy"}}
    datasets = {
        "one": {**dataset, "pairs": [["de", "en"]]},
        "both": {**dataset, "pairs": [["de", "en"], ["en", "de"]]},
    }
    files = dict.fromkeys(["t.de", "t.en"], "don't")
    store = build({"corpora": {"c": corpus}, "datasets": datasets}, files)
    one, both = loaders.load(store / "one"), loaders.load(store / "both")
    assert [len(tokenizer.encode("don't")) for tokenizer in one.tokenizers.values()] == [1, 2]
    assert both.prepare("don't", pair=("en", "de")).source == both["train"][1]["source"].tolist()
