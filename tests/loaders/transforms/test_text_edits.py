"""Casing, Typos and OnText, the first two against OpusTrainer."""

import json
import os
import random
import subprocess
from collections import Counter

import pytest

from loaders import CausalLoader, InputError, PairLoader
from loaders.transforms import Casing, OnText, SubwordDropout, TextInfilling, Typos
from tests.building import parallel, phrases, sample, single, slow
from tests.loaders.transforms.drawing import (
    OWN,
    built,
    distance,
    drawn_pairs,
    drawn_texts,
    pairs,
    texts,
)

OPUSTRAINER = """
import json, random, sys
from opustrainer.modifiers.surface import TitleCaseModifier, UpperCaseModifier
from opustrainer.modifiers.typos import TypoModifier

random.seed(0)
name, options, lines = json.load(sys.stdin)
print(json.dumps(list(globals()[name](1.0, **options)(lines))))
"""
TYPOS_OF_ALL_IS = {
    "char_swap": {"Lal is", "All is", "All si"},
    "missing_char": {"ll is", "Al is", "All s", "All i"},
    "skipped_space": {"Allis"},
    "random_space": {" All is", "A ll is", "Al l is", "All  is", "All i s"},
    "repeated_char": {"AAll is", "Alll is", "All iis", "All iss"},
    "unichar": {"Al is"},
}


@pytest.fixture
def opustrainer():
    if not (python := os.environ.get("CORPUSMILL_PEERS")):
        pytest.skip("CORPUSMILL_PEERS does not name a Python with OpusTrainer")

    def modified(name, sources, targets, **options):
        job = json.dumps([name, options, list(map("\t".join, zip(sources, targets, strict=True)))])
        done = subprocess.run(
            [python, "-c", OPUSTRAINER], input=job, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return list(map(list, zip(*(x.split("\t") for x in json.loads(done.stdout)), strict=True)))

    return modified


def both_sides(step, sources, targets, name="bytelevel"):
    view = pairs(name).make_split(sources, targets).transform(step)
    return [drawn_texts(view, side) for side in ("source", "target")]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bpe", "gpt2"])
def test_casing_is_opustrainers(opustrainer, name):
    """One source is empty. Here its target then stays, and so that pair is left out."""
    rows = zip(sample("train.de"), sample("train.en"), strict=True)
    sides = list(zip(*(row for row in rows if row[0]), strict=True))
    assert both_sides(Casing(upper=1), *sides, name) == opustrainer("UpperCaseModifier", *sides)
    assert both_sides(Casing(title=1), *sides, name) == opustrainer("TitleCaseModifier", *sides)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*TYPOS_OF_ALL_IS, "extra_char", "nearby_char", "similar_char"])
def test_each_typo_is_distributed_as_opustrainers(opustrainer, kind):
    sides = ["Good zoo, Anna"] * 2000, ["Guter Zoo"] * 2000
    sources, targets = both_sides(Typos(1, {kind: 1}), *sides)
    wanted, _ = opustrainer("TypoModifier", *sides, **{kind: 1})
    assert targets == sides[1]
    if kind == "similar_char":  # the tables of similar characters differ
        changes = [
            sum(a != b for a, b in zip(x, sides[0][0], strict=True)) for x in sources + wanted
        ]
        assert set(changes) == {0, 1}
    else:
        assert set(sources) == set(wanted)
        assert distance(Counter(sources), Counter(wanted)) < 0.12


@pytest.mark.parametrize(("kind", "wanted"), TYPOS_OF_ALL_IS.items())
def test_a_typo_strikes_anywhere_in_the_source_and_never_the_target(kind, wanted):
    sources, targets = both_sides(Typos(1, {kind: 1}), ["All is"] * 40, ["All is"] * 40)
    assert set(sources) == wanted and set(targets) == {"All is"}


@pytest.mark.parametrize("name", ["bpe", "bytelevel", slow("t5"), slow("xlmr")])
def test_a_cased_row_has_the_ids_that_the_build_would_give_it(name):
    data, sources, targets = pairs(name), ["Ein großer Hund"], ["a big dog's bone"]
    for step, wanted in (
        (Casing(upper=1), (["EIN GROSSER HUND"], ["A BIG DOG'S BONE"])),
        (Casing(title=1), (["Ein Großer Hund"], ["A Big Dog's Bone"])),
    ):
        view = data.make_split(sources, targets).transform(step)
        assert drawn_pairs(view) == drawn_pairs(data.make_split(*wanted))


def test_only_a_script_with_case_is_cased_and_a_target_only_with_its_source():
    sides = ["我有一部新的手机 iOS", "my dog"], ["my phone", "我的小狗叫做 Bo"]
    assert both_sides(Casing(upper=1), *sides) == [[sides[0][0], "MY DOG"], sides[1]]


def test_symbols_unknown_ids_and_the_datasets_own_text_survive_noise():
    rows = [{"tr": "bir <b> kedi", "en": "one <b> cat"}, {"tr": "BİR KEDİ", "en": "ONE CAT"}]
    keys = {"symbols": ["<b>"], "source_prefix": {"text": "say: "}}
    config, files = parallel({"c": {"train": rows}}, [["tr", "en"]], **keys)
    data = built(config, "mt", files)
    view = data.make_split(["bir <b> yeni kedi"] * 2, ["one <b> cat", "one say:"])
    view = view.transform(Casing(upper=1))
    # The second target has no ids in upper case, so its row stays.
    assert drawn_texts(view) == ["say: BİR <b> <unk> KEDİ", "say: bir <b> <unk> kedi"]
    assert drawn_texts(view, "target") == ["ONE <b> CAT", "one say:"]


def test_noise_on_plain_text_puts_no_unknown_id_and_no_typo_into_a_target():
    config = single({"type": "word"}, special_ids={"mask": 4})
    split = built(config, "lm", {"train.txt": "one cat\nONE CAT\none dog\n"})["train"]
    rows = drawn_pairs(split.transform(Casing(upper=1), TextInfilling()))
    targets = [split.tokenizers["text"].decode(target) for _, _, target in rows]
    assert targets == ["ONE CAT", "ONE CAT", "one dog"]
    with pytest.raises(InputError, match="plain text, which is also a model's target"):
        split.transform(Typos(0.1), TextInfilling())


def test_a_target_keeps_its_case_where_the_sources_tokenizer_lowers_all_case():
    rows = [{"de": "ein Hund", "en": "a dog"}, {"de": "eine Katze", "en": "A DOG"}]
    sides = {"source": {"type": "word", "lowercase": True}, "target": {"type": "word"}}
    config, files = parallel({"c": {"train": rows}}, [["de", "en"]], tokenizer=sides)
    view = built(config, "mt", files)["train"].transform(Casing(upper=1))
    assert drawn_texts(view, "target") == ["a dog", "A DOG"]


@pytest.mark.parametrize("name", ["bpe", "bytelevel"])
def test_a_chunk_that_starts_within_a_word_or_a_character_loses_nothing(name):
    data, text = texts(name), "a wintry 🙂漢字 weather report " * 12
    view = data.make_split([text]).transform(Casing(upper=1))
    batches = list(CausalLoader(view, batch_size=1, max_len=24, bos=True))
    labels = [id for batch in batches for id in batch["labels"][0].tolist() if id >= 0]
    decoded = data.tokenizers["text"].decode(labels)
    assert len(batches) > 10 and decoded.lower() == text and decoded.count("W") > 12


def test_a_users_function_gets_the_texts_and_a_generator_of_the_row():
    def swapped(texts, generator):
        return {"source": f"{texts['target']} {generator.integers(1000)}"}

    split = pairs("bpe")["train"][:30]
    sources, targets = (drawn_texts(split.transform(OnText(swapped)), x) for x in split.columns)
    assert targets == sample("train.en")[:30] == [x.rpartition(" ")[0] for x in sources]
    assert len({x.rpartition(" ")[2] for x in sources}) > 25


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda texts, generator: None, "returned None for .*cannot drop a row"),
        (lambda texts, generator: {"text": "a"}, "under 'source' or 'target'"),
        (lambda texts, generator: {"source": str(random.random())}, "from the generator"),
    ],
)
def test_a_function_that_breaks_the_protocol_is_refused_at_once(function, message):
    with pytest.raises(InputError, match=message):
        pairs("bpe")["train"].transform(OnText(function, 0.01))


def test_a_template_keeps_its_prompt_and_refuses_noise_that_needs_a_source():
    config = phrases(tokenizer=OWN["bytelevel"], template="German: {source}\nEnglish: {target}")
    split = built(config, "mt")["train"][:40]
    options = {"batch_size": 40, "shuffle": False}
    (plain,), (drawn,) = (
        PairLoader(view, **options) for view in (split, split.transform(SubwordDropout(0.5)))
    )
    assert drawn["prompt"].equal(plain["prompt"]) and drawn["prompt_len"].equal(plain["prompt_len"])
    assert (drawn["target_len"] > plain["target_len"]).all() and not drawn["source_len"].any()
    with pytest.raises(InputError, match="Casing changes a pair's source"):
        split.transform(Casing(upper=0.1))


def test_references_are_refused_where_the_target_is_another_text():
    split = pairs("bpe")["test"]
    view = split.transform(Typos(1), SubwordDropout(0.1))
    batch = PairLoader(view, batch_size=3, with_reference=True).peek()
    assert batch["reference"] == sample("test.en")[:3]
    with pytest.raises(InputError, match="transforms change it"):
        PairLoader(split.transform(Casing(upper=1)), batch_size=3, with_reference=True)
