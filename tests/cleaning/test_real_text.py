"""The rules on real corpora: NTREX in thirteen languages, and ParaCrawl with its labels."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from ruamel.yaml import YAML

from benchmarks.rule_inputs import MORE_NTREX, NTREX, ntrex
from corpusmill.rules.sections import Clean
from loaders.errors import InputError
from tests.cleaning.judging import judged

ROOT = Path(__file__).parents[2]
GERMAN = "Der alte Mann geht jeden Morgen mit seinem Hund durch den Park."
ENGLISH = "The old man walks his dog through the park every morning."


def column(texts):
    return pa.array(texts, pa.large_string())


def lines(path):
    return [line.strip() for line in path.read_bytes().decode("utf-8-sig").split("\n")[:-1]]


def recommended():
    return YAML(typ="safe").load(ROOT / "config.yaml")["datasets"]["mt"]["clean"]


def test_the_manual_recommends_what_init_writes():
    block = (ROOT / "docs/cleaning.md").read_text("utf-8").split("```yaml\n")[1].split("```")[0]
    assert YAML(typ="safe").load(block)["clean"] == recommended()


@pytest.mark.parametrize("lang", NTREX[1:] + MORE_NTREX)
def test_the_recommended_rules_keep_97_percent_of_each_language(shared, lang):
    english, other = (column(ntrex(shared / "data", x)) for x in ("eng", lang))
    verdicts = judged(Clean(**recommended()), [english, other], ["eng", lang])
    # The Bosnian file has control characters in place of some quotation marks.
    kept = (verdicts == "kept") | ((verdicts == "control") & (lang == "bos"))
    assert len(kept) == 1997
    assert kept.mean() >= 0.97
    assert (kept & (judged(Clean(language=True), [other], [lang]) == "kept")).mean() >= 0.97


def test_language_catches_wrong_pairs_and_spares_valid_ones(shared):
    dropped = {"L": [], "V": []}
    for lang in ("de", "es", "bg"):
        rows = [line.split("\t") for line in lines(shared / f"data/paracrawl-v3/sorted.en-{lang}")]
        for label, verdicts in dropped.items():
            sides = [column([row[i] for row in rows if row[7] == label]) for i in (2, 3)]
            verdicts.extend(judged(Clean(language=True), sides, ["en", lang]) != "kept")
    assert np.mean(dropped["L"]) >= 0.70
    assert np.mean(dropped["V"]) <= 0.05


@pytest.mark.parametrize("code", ["de", "DE", "deu", "ger", "de-AT", "de_DE", "deu_Latn"])
def test_any_usual_code_names_a_language(code):
    sources, targets = [GERMAN, ENGLISH, None, None, "12"], [ENGLISH, ENGLISH, ENGLISH, GERMAN, "?"]
    verdicts = judged(Clean(language=True), [column(sources), column(targets)], [code, "en"])
    assert verdicts.tolist() == ["kept", "language", "kept", "language", "kept"]


@pytest.mark.parametrize("code", ["pt_BR", "cmn_Hans", "nob_Latn", "tl", "fil", "pes_Arab", "iw"])
def test_codes_that_the_model_spells_otherwise_are_checked(code):
    assert judged(Clean(language=True), [column([GERMAN])], [code])[0] == "language"


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("srp_Latn", "Predsjednik općine rekao je da će nova cesta biti gotova tijekom ljeta."),
        ("hr", "Председник општине рекао је да ће нови пут бити готов током лета."),
        ("yue_Hant", "市政府表示，这条新的公路将会在今年夏天建成并且通车。"),
        ("zh", "佢哋琴日喺屋企食咗飯，而家唔想出去睇戲喇。"),
        ("id", "Kerajaan berkata bahawa jalan baharu itu akan siap selepas mesyuarat bulan Ogos."),
        ("arz", "قال رئيس البلدية إن الطريق الجديد سوف يكتمل خلال فصل الصيف المقبل."),
        ("nb", "Eg veit ikkje kva dei vil gjere når dei kjem heim frå skulen i morgon."),
        ("bo", "ཁོང་ཚོས་ལམ་གསར་པ་དེ་དབྱར་ཁར་ཚར་གྱི་རེད་ཅེས་བཤད་སོང་།"),
    ],
)
def test_a_close_neighbours_name_drops_no_row(code, text):
    verdicts = judged(Clean(language=True), [column([text, GERMAN])], [code])
    assert verdicts.tolist() == ["kept", "language"]


@pytest.mark.parametrize("code", ["ckb", "english", "src", "x", "und", "hin_Latn", "ace-arab"])
def test_an_unknown_language_is_refused_until_it_is_skipped(code):
    sides = [column([GERMAN, GERMAN]), column([ENGLISH, GERMAN])]
    with pytest.raises(InputError, match=rf"cannot check '{code}'.*skip: \[{code}\]"):
        judged(Clean(language=True), sides, [code, "en"])
    verdicts = judged(Clean(language={"skip": code}), sides, [code, "en"])
    assert verdicts.tolist() == ["kept", "language"]


def test_a_long_document_is_judged_by_its_middle():
    book = f"{ENGLISH}\n" * 60 + f"{GERMAN}\n" * 500 + f"{ENGLISH}\n" * 60
    assert judged(Clean(language=True), [column([book])], ["de"])[0] == "kept"
    assert judged(Clean(language=True), [column([book])], ["en"])[0] == "language"
