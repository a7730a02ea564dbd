import pytest

import loaders
from loaders.text.framing import model_framing
from tests.building import hub, phrases
from tests.pretrained import without_comparing

HUB = [
    "google-t5/t5-small",
    "FacebookAI/roberta-base",
    "google-bert/bert-base-uncased",
    "openai-community/gpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
]


@pytest.mark.slow
@pytest.mark.parametrize("name", HUB)
def test_the_framing_is_that_of_transformers(build, name):
    from transformers import AutoTokenizer

    hub(name)
    config = phrases(tokenizer={"type": "pretrained", "path": name})
    with without_comparing():
        ours = loaders.load(build(config) / "mt").tokenizers["source"]
    before, after = model_framing(ours)
    theirs = AutoTokenizer.from_pretrained(name)
    assert [*before, *ours.encode("A dog."), *after] == theirs("A dog.")["input_ids"]


@pytest.mark.parametrize("type", ["sentencepiece", "bytelevel", "word"])
@pytest.mark.parametrize("renumbering", [{}, {"dictionary": {"min_count": 1}}])
def test_our_own_tokenizers_have_bos_and_eos_under_any_numbering(build, type, renumbering):
    tokenizer = {"type": type} | ({} if type == "word" else {"vocab_size": 400})
    config = phrases(tokenizer=tokenizer, special_ids={"bos": 2, "eos": 0, "pad": 1}, **renumbering)
    assert model_framing(loaders.load(build(config) / "mt").tokenizers["target"]) == ((2,), (0,))


@pytest.mark.slow
def test_a_renumbered_pretrained_tokenizer_is_framed_with_the_stored_ids(build):
    tokenizer = {"type": "pretrained", "path": str(hub("google-bert/bert-base-uncased"))}
    store = build(phrases(tokenizer=tokenizer, dictionary={"min_count": 1}))
    assert model_framing(loaders.load(store / "mt").tokenizers["source"]) == ((0,), (2,))
