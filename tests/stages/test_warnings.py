"""What a build says looks wrong. Each test follows the cure, after which nothing does."""

import json

import pytest

import loaders
from loaders import InputError
from tests.building import (
    ROOT,
    corpusmill_here,
    decoded,
    hub,
    lines,
    parallel,
    sample,
    single,
    warnings_in,
    write,
)
from tests.chats import model_files
from tests.curating import records
from tests.readers.test_real_corpora import CORPORA, model

WORDS = {"type": "word"}
PAIRS = [{"de": f"Tür {n}", "en": f"door {n}"} for n in range(30)]


def test_the_fields_markup_after_a_files_start_names_its_format(tmp_path):
    rows = [PAIRS[0], dict.fromkeys(["de", "en"], "<url>http://example.org/1</url>"), *PAIRS[1:]]
    config, files = parallel({"c": {"train": rows}}, [["de", "en"], ["en", "de"]])
    (warning,) = warnings_in(tmp_path, config, files)
    assert "look like the markup of WMT or IWSLT" in warning and "`format: wmt`" in warning
    assert f"({tmp_path}/c/train.de, line 2)" in warning
    config["corpora"]["c"]["format"] = "wmt"
    assert warnings_in(tmp_path, config) == []


@pytest.mark.parametrize(
    ("row", "said", "cure"),
    [
        ('{"en": "door N"}', "`format: jsonl`", {"format": "jsonl", "columns": {"en": "en"}}),
        ('"door N"', "`columns: {en: 0}`", {"format": "csv", "columns": {"en": 0}}),
    ],
)
def test_lines_of_another_format_are_refused_and_both_cures_work(tmp_path, row, said, cure):
    config, rows = single(WORDS), [row.replace("N", x) for x in "123"]
    with pytest.raises(InputError, match="3 of 3 sampled en rows of text train") as refusal:
        warnings_in(tmp_path, config, {"train.txt": lines(rows)})
    assert said in str(refusal.value)
    assert "`format: tsv, columns: {en: 0}, quoted: false`" in str(refusal.value)
    splits = {"splits": {"train": "train.txt"}}
    config["corpora"]["text"] = cure | splits
    assert warnings_in(tmp_path, config) == []
    assert decoded(loaders.load(tmp_path / "store/lm"), "train")[0] == ("door 1",)
    config["corpora"]["text"] = {"format": "tsv", "columns": {"en": 0}, "quoted": False} | splits
    warnings_in(tmp_path, config)
    assert decoded(loaders.load(tmp_path / "store/lm"), "train")[0] == (rows[0],)


def test_speech_is_not_taken_for_a_csv(tmp_path):
    files = {"train.txt": lines(f'"Door {n}," he said. "Go."' for n in range(3))}
    assert warnings_in(tmp_path, single(WORDS), files) == []


def test_json_in_a_cell_needs_a_hook_and_not_another_format(tmp_path):
    config = single(WORDS)
    config["corpora"]["text"] = {"format": "tsv", "columns": {"en": 1}, "splits": {"train": "a"}}
    files = {"a": '7\t{"en": "door"}\n', "hook.py": "f = lambda text, lang: text[8:-2]"}
    (warning,) = warnings_in(tmp_path, config, files)
    assert "look like JSON" in warning and "`preprocess`" in warning and "jsonl" not in warning
    config["datasets"]["lm"]["preprocess"] = "hook.py:f"
    assert warnings_in(tmp_path, config) == []


def test_a_field_that_no_row_has_is_refused_where_keep_would_drop_them_all(tmp_path):
    config = single(LATIN, clean={"keep": {"url": {"not_in": ["a"]}}})
    corpus = {"format": "jsonl", "columns": {"en": "en"}, "fields": {"url": "URL"}}
    config["corpora"]["text"] = corpus | {"splits": {"train": "a"}}
    files = model_files("mistral", "unused") | {"a": '{"en": "A dog.", "url": "b"}\n'}
    with pytest.raises(InputError, match=r"url is null in all 1 rows.*keep: \{url: null\}"):
        warnings_in(tmp_path, config, files)
    config["corpora"]["text"]["clean"] = {"keep": {"url": None}}
    (warning,) = warnings_in(tmp_path, config)
    assert "Check where it is taken from" in warning
    assert len(loaders.load(tmp_path / "store/lm")["train"]) == 1


def test_a_warning_quotes_a_row_as_the_hook_left_it(tmp_path):
    files = {"train.txt": "a a b c Secret\n", "hook.py": "f = lambda text, lang: text[:-7]"}
    config = single(WORDS | {"min_count": 2}, preprocess="hook.py:f")
    (warning,) = warnings_in(tmp_path, config, files)
    assert "are unknown, as in 'a a b c' (" in warning


def test_markup_is_judged_after_the_hook(tmp_path):
    files = {
        "train.txt": "<p>A dog.</p>\nA cat.\n",
        "hook.py": "def f(text, lang): return text[3:-4]",
    }
    (warning,) = warnings_in(tmp_path, single(WORDS), files)
    assert "1 of 2 sampled" in warning and "`preprocess`" in warning
    assert warnings_in(tmp_path, single(WORDS, preprocess="hook.py:f")) == []


HINDI = {"c": {"train": [{"en": "A dog.", "hi": "A dog."}, {"en": "A dog.", "hi": "A कुत्ता dog."}]}}
LATIN = {"type": "pretrained", "path": "./model"}


@pytest.mark.parametrize(
    ("cure", "rows"),
    [
        ({"tokenizer": {"type": "bytelevel", "vocab_size": 262}}, 2),
        ({"filter": {"max_unknown_share": 1}}, 2),
        ({"filter": {"max_unknown_share": 0}}, 1),
    ],
)
def test_a_side_that_the_tokenizer_does_not_cover_is_refused(tmp_path, cure, rows):
    config, files = parallel(HINDI, [["en", "hi"]], tokenizer=LATIN)
    said = r"6 of \d+ hi tokens of c train .* as in 'A कुत्ता dog.' .*train.hi, line 2"
    with pytest.raises(InputError, match=said):
        warnings_in(tmp_path, config, files | model_files("mistral", "unused"))
    assert not (tmp_path / "store/mt").exists()
    config["datasets"]["mt"] |= cure
    assert warnings_in(tmp_path, config) == []
    assert len(loaders.load(tmp_path / "store/mt")["train"]) == rows


def test_unknown_tokens_are_refused_again_once_they_are_no_longer_accepted(tmp_path):
    files = model_files("mistral", "unused") | {"test.txt": "कुत्ता\n"}
    assert (
        warnings_in(tmp_path, single(LATIN, ["test"], filter={"max_unknown_share": 1}), files) == []
    )
    config = single(LATIN, ["test"])
    config["datasets"]["fine"] = single(LATIN, filter={"max_unknown_share": 1})["datasets"]["lm"]
    with pytest.raises(InputError, match="tokens of text test"):
        warnings_in(tmp_path, config)
    assert not (tmp_path / "store/fine").exists()


@pytest.mark.parametrize(
    "keys",
    [{"tokenizer": WORDS | {"min_count": 2}}, {"tokenizer": LATIN, "dictionary": {"min_count": 2}}],
)
def test_words_and_dictionaries_only_warn_of_unknown_tokens_also_when_reused(tmp_path, keys):
    files = model_files("mistral", "unused") | {"train.txt": "a a कुत्ता\n"}
    (warning,) = warnings_in(tmp_path, config := single(**keys), files)
    assert "are unknown" in warning and "Lower `min_count`" in warning
    config["datasets"] = {
        "tuned": single({"type": "artifact", "path": "store/lm"})["datasets"]["lm"]
    }
    (warning,) = warnings_in(tmp_path, config)
    assert "are unknown" in warning


@pytest.mark.parametrize("layout", [{}, {"segment_mb": 0.001}])
def test_a_rule_that_drops_much_is_named_with_a_row_of_any_shard(tmp_path, layout):
    rows = ["short"] * 500 + ["a row that is too long for it"] * 300
    config = single(WORDS, filter={"max_len": 5}, **layout) | {"shard_mb": 0.002}
    (warning,) = warnings_in(tmp_path, config, {"train.txt": lines(rows)})
    assert "300 of 800 rows of text train (37.5%) are dropped as max_len" in warning
    assert int(warning.partition("train.txt, line ")[2].partition(".")[0]) > 500
    assert "too long" not in warning
    assert warnings_in(tmp_path, single(WORDS, filter={"max_len": 9}, **layout)) == []


def test_few_rows_with_much_of_the_text_are_warned_of_and_so_is_an_edit_that_takes_much(tmp_path):
    books = [f"{n} {'word ' * 8000}" for n in range(3)]
    files = {"train.txt": lines([*books, *["a short row."] * 97])}
    (warning,) = warnings_in(tmp_path, single(WORDS, clean={"max_chars": 99}), files)
    assert "3 of 100 rows of text train (3.0%, with 99.04% of its bytes) are dropped as" in warning
    corpora = {"a": {"train": [f"{book}\nThat is the end." for book in books]}}
    (warning,) = warnings_in(tmp_path, *records(corpora, edit={"drop_lines": True}))
    assert "edit.drop_lines changes the size of a train by 99.96%" in warning
    relaxed = {"drop_lines": {"end_punctuation": False}}
    assert warnings_in(tmp_path, *records(corpora, edit=relaxed)) == []


def test_a_share_that_was_asked_for_and_blank_lines_are_no_mistake(tmp_path):
    config = single(WORDS, clean={"keep": {"score": {"top": 0.2}}})
    config["corpora"]["text"]["fields"] = {"score": {"from": "sc", "type": "number"}}
    files = {"train.txt": "\na\n" * 90, "train.sc": lines(range(180))}
    assert warnings_in(tmp_path, config, files) == []


BYTES = {"type": "bytelevel", "vocab_size": 270}


@pytest.mark.parametrize("tokenizer", [BYTES, {"type": "sentencepiece", "vocab_size": 300}])
def test_chat_markers_from_a_hook_become_symbols(tmp_path, tokenizer):
    files = {
        "train.txt": lines(sample("train.en")),
        "hook.py": "f = lambda text, lang: '<|user|>' + text",
    }
    config = single(tokenizer, preprocess="hook.py:f")
    (warning,) = warnings_in(tmp_path, config, files)
    assert (
        "spell a special token, such as '<|user|>'" in warning
        and '`symbols: ["<|user|>"]`' in warning
    )
    config["datasets"]["lm"]["symbols"] = ["<|user|>"]
    assert warnings_in(tmp_path, config) == []


@pytest.mark.parametrize("tokenizer", [BYTES, WORDS, {"type": "sentencepiece", "vocab_size": 300}])
def test_the_cure_for_a_spelled_unk_works(tmp_path, tokenizer):
    files = {"train.txt": lines(f"<unk> {row} <unk>" for row in sample("train.en"))}
    files["hook.py"] = "f = lambda text, lang: text.replace('<unk>', '')"
    with pytest.raises(InputError, match=r"such as '<unk>'.*remove it with `preprocess`"):
        warnings_in(tmp_path, single(tokenizer), files)
    assert warnings_in(tmp_path, single(tokenizer, preprocess="hook.py:f")) == []


def test_a_warning_is_told_by_the_build_by_show_and_by_the_report_outside_the_version(tmp_path):
    rows = ["<b>\x1b[2J & b</b>", "c"]
    config = single(WORDS)
    write(tmp_path, config, {"train.txt": lines(rows)})
    said = f"1 of 2 sampled en rows of text train look like markup, as in {rows[0]!r}"
    assert said in corpusmill_here("build", cwd=tmp_path).stderr
    assert said in corpusmill_here("show", "store/lm", cwd=tmp_path).stdout
    corpusmill_here("report", "store/lm", "--out", "page.html", cwd=tmp_path)
    assert "as in &#39;&lt;b&gt;\\x1b[2J &amp; b" in (tmp_path / "page.html").read_text()

    version = loaders.load(tmp_path / "store/lm").version
    manifest = tmp_path / "store/lm" / version / "manifest.json"
    document = json.loads(manifest.read_text())
    assert said in document["recipe"].pop("warnings")[0]
    manifest.unlink()
    manifest.write_text(json.dumps(document))
    assert loaders.load(tmp_path / "store/lm").version == version


@pytest.mark.slow
def test_the_artifact_keeps_the_warnings_of_earlier_stages_and_only_its_own(tmp_path):
    gpt2 = {"type": "pretrained", "path": str(hub("openai-community/gpt2"))}
    config = single(gpt2, symbols=["<new>"])
    config["datasets"]["other"] = single(WORDS)["datasets"]["lm"]
    (warning,) = warnings_in(tmp_path, config, {"train.txt": "A dog.\n"})
    assert loaders.load(tmp_path / "store/lm").manifest["recipe"]["warnings"] == [warning]
    assert not loaders.load(tmp_path / "store/other").manifest["recipe"]["warnings"]


def test_the_demo_raises_none(tmp_path):
    config = (ROOT / "config.yaml").read_text().replace("sample/", f"{ROOT}/sample/")
    assert warnings_in(tmp_path, None, {"config.yaml": config}) == []


def test_clean_corpora_raise_none(tmp_path, shared):
    for folder in (shared / "data").iterdir():
        (tmp_path / folder.name).symlink_to(folder)
    corpora, datasets = {}, {}
    for name in CORPORA.keys() - {"books-latin1", "leipzig-archive", "tico-ar"}:  # for time
        own = model(name)
        rows = 1 if own.format == "documents" else 1000
        corpora[name] = own.model_dump(exclude_unset=True) | {"max_rows": rows}
        first, *others = own.languages
        columns = {"pairs": [[first, others[-1]]]} if others else {"lang": first}
        words = WORDS | {"splitter": "whitespace"}
        datasets[name] = {"corpora": [name], "tokenizer": words, **columns}
    corpora["multi30k"]["splits"] = {"train": "multi30k/train", "valid": "multi30k/val"}
    assert warnings_in(tmp_path, {"corpora": corpora, "datasets": datasets}) == []


def test_a_reused_tokenizer_is_not_sent_to_symbols(tmp_path):
    warnings_in(tmp_path, single(BYTES), {"train.txt": lines(sample("train.en"))})
    config = single({"type": "artifact", "path": "store/lm"})
    config["datasets"] = {"tuned": config["datasets"]["lm"]}
    (warning,) = warnings_in(tmp_path, config, {"train.txt": "[INST] Hello\n"})
    assert "'[INST]'" in warning and "remove it with `preprocess`" in warning
