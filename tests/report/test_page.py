from collections import Counter
from html.parser import HTMLParser

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpusmill.formatting import percent
from corpusmill.report import charts, tokens
from corpusmill.report.lengths import joint, lengths
from corpusmill.store.record import Record
from loaders.errors import InputError
from loaders.format.reference import resolve
from loaders.format.rows import classify
from tests.store.running import PAIRS, config, files, run

MARKUP = '<script>alert(1)</script><img src="x">&amp;{{7*7}}'
ARABIC = "iPhone هو هاتف ذكي من صنع الشركة."


class Page(HTMLParser):
    """Each element's tag and attributes, and each text with the attributes of the one before."""

    def __init__(self, artifact, out):
        super().__init__()
        self.elements, self.texts = [], {}
        run("report", artifact, "--out", out)
        self.feed(out.read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        if self.elements:
            self.texts[data.strip()] = self.elements[-1][1]


def test_corpus_text_stays_text_and_the_page_needs_nothing_else(build, tmp_path):
    train = [*PAIRS[:20], (MARKUP, "<b>"), (MARKUP, "<b>"), ("a\x1bb\x85c", "")]
    page = Page(build(config(clean={"dedup": True}), files(train)) / "mt", tmp_path / "r.html")
    assert {MARKUP, "a‹U+001B›b‹U+0085›c"} <= set(page.texts)
    tags = Counter(tag for tag, _ in page.elements)
    assert not {"script", "img", "link", "iframe"} & set(tags)
    assert tags["svg"] == 4
    ids = {attributes.get("id") for _, attributes in page.elements}
    assert {"rows", "lengths", "languages", "dropped", "vocabulary", "overlap", "recipe"} <= ids
    for _, attributes in page.elements:
        assert "src" not in attributes
        assert attributes.get("href", "#rows").removeprefix("#") in ids


def test_arabic_runs_right_to_left_even_after_a_latin_word(build, tmp_path):
    train, langs = [*PAIRS[:9], *[(ARABIC, "A phone.")] * 2], ("ar", "en")
    store = build(config(langs, clean={"dedup": True}), files(train, langs=langs))
    page = Page(store / "mt", tmp_path / "r.html")
    assert page.texts[ARABIC] == {"lang": "ar", "dir": "rtl"}
    assert page.texts["A phone."]["dir"] == "ltr"


MISSING = "def prepare(source, target, *langs):\n    return None, target\n"


@pytest.mark.parametrize("dataset", [{"lang": "de"}, {"preprocess": "h.py:prepare"}])
def test_one_column_or_no_source_has_no_heat_map(build, tmp_path, dataset):
    page = Page(build(config(**dataset), files() | {"h.py": MISSING}) / "mt", tmp_path / "r.html")
    assert [tag for tag, _ in page.elements].count("svg") == 2
    assert "No row was dropped." in page.texts


def test_the_page_is_named_after_the_version_and_never_enters_the_artifact(
    build, tmp_path, monkeypatch
):
    folder = resolve(build(config(), files()) / "mt")
    monkeypatch.chdir(tmp_path)
    assert run("report", folder) == f"Wrote mt-{folder.name}.html\n"
    assert folder.name in (tmp_path / f"mt-{folder.name}.html").read_text("utf-8")
    with pytest.raises(InputError, match="inside the artifact"):
        run("report", folder, "--out", folder / "manifest.json")


def test_rates_are_by_word_or_by_character_and_leave_out_tags(build):
    langs = ("ja", "en")
    texts = files([("猫が 寝る", "the cat sleeps")] * 3, [("猫が 走る", "cat the sleeps")], langs)
    store = build(config(langs, source_prefix="<ja>", target_prefix="<en>"), texts)
    japanese, english = tokens.fits(Record.open(resolve(store / "mt")), "train")
    assert (japanese.per_unit, japanese.unit) == (0.5, "character")
    assert (english.per_unit, english.unit, english.characters_per_token) == (1, "word", 4)
    assert japanese.unknown == {"train": 0, "valid": 1 / 3}


def test_vocabulary_use_counts_kept_rows_and_says_when_it_samples(build, monkeypatch):
    record = Record.open(resolve(build(config(filter={"max_len": 5}), files()) / "mt"))
    kept = [pair for pair in PAIRS[:-4] if all(len(side.split()) <= 5 for side in pair)]
    counts = Counter(word for pair in kept for side in pair for word in side.split())
    monkeypatch.setattr(tokens, "BLOCK", 7)
    (use,) = tokens.uses(record, "train")
    assert (use.used, use.share_read) == (len(counts), 1)
    assert use.rare == sum(count < 10 for count in counts.values())
    assert use.commonest[0] == counts.most_common(1)[0]
    monkeypatch.setattr(tokens, "MOST_BLOCKS", 2)
    (use,) = tokens.uses(record, "train")
    assert use.share_read == 2 * 2 * 7 / counts.total()


LENGTH = st.integers(0, 30) | st.integers(0, 10**7)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(LENGTH, LENGTH), min_size=1, max_size=50), st.sampled_from([1, 10**9]))
def test_charts_hold_every_row_of_a_class_table_of_any_size(pairs, times):
    columns = list(np.array(pairs).T)
    classes, _ = classify(np.zeros(len(pairs), np.int64), columns)
    classes[:, -1] *= times
    source, target = lengths(classes, 0), lengths(classes, 1)
    assert source.median == np.quantile(columns[0], 0.5, method="inverted_cdf")
    assert (source.shortest, source.longest) == (columns[0].min(), columns[0].max())
    cells = joint(classes, source, target)
    assert cells.sum() == len(pairs) * times
    assert cells.sum(1).tolist() == source.counts.tolist()
    assert cells.sum(0).tolist() == target.counts.tolist()
    for box in [
        *charts.histogram("source", source).boxes,
        *charts.heat_map(cells, source, target).boxes,
    ]:
        assert 0 <= box.x < box.x + box.width <= 1.0001
        assert 0 <= box.y < box.y + box.height <= 1.0001


def test_a_share_never_rounds_to_none_or_all():
    shares = [0, 1e-7, 0.0042, 0.25, 0.9996, 1 - 1e-7, 1]
    assert [percent(s) for s in shares] == [
        "0%",
        "<0.01%",
        "0.42%",
        "25.0%",
        "99.96%",
        ">99.99%",
        "100%",
    ]
