import runpy

import pytest

import loaders
from tests.building import ROOT, parallel

NEWS = {"de": "der Zug kommt heute spät", "en": "the train is late today", "zh": "今天火车晚点了"}
TALKS = {"de": "wir fangen jetzt damit an", "en": "we will start on it now", "zh": "我们现在开始吧"}


def test_each_pair_and_corpus_has_its_own_score(build):
    filler = {"de": "ein Wort", "en": "a word", "zh": "一个词"}
    corpora = {"news": {"train": [filler], "test": [NEWS]}, "talks": {"test": [TALKS]}}
    test = loaders.load(build(*parallel(corpora, [["de", "en"], ["de", "zh"]])) / "mt")["test"]
    wrong = {TALKS["en"]: "nothing of that", NEWS["zh"]: "今天火车晚点啦"}
    hypotheses = [wrong.get(text, text) for text in test.to_arrow()["target_text"].to_pylist()]
    found = runpy.run_path(str(ROOT / "examples/bleu.py"))["scores"](test, hypotheses)
    # One wrong character at the end of seven spoils one n-gram of each length.
    nearly = 100 * (6 / 7 * 5 / 6 * 4 / 5 * 3 / 4) ** 0.25
    assert {name: score for name, (score, _) in found.items()} == pytest.approx(
        {"news de-en": 100, "news de-zh": nearly, "talks de-en": 0, "talks de-zh": 100}
    )
    assert "tok:zh" in found["news de-zh"][1] and "tok:13a" in found["news de-en"][1]
