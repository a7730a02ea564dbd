"""What the loaders read from real tokenizers: where words start, and whether texts have BOS."""

import json
from itertools import groupby

import numpy as np
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers, processors, trainers

import loaders
from loaders import CausalLoader, InputError, MaskedLoader, PackedLoader, PairLoader
from tests.building import lines, phrases, sample, single

SPECIAL = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>", "mask_token": "<mask>"}
SENTENCES = [" ".join(text.replace(",", " ").strip(".").split()) for text in sample("test.en")]


def model_folder(kind, single=None):
    """A pretrained tokenizer of small pieces, with the marks of this kind."""
    marks = {"##": {"continuing_subword_prefix": "##"}, "</w>": {"end_of_word_suffix": "</w>"}}
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>"))
    tokenizer.pre_tokenizer = {
        "Ġ": pre_tokenizers.ByteLevel(add_prefix_space=False),
        "▁": pre_tokenizers.Metaspace(),
    }.get(kind, pre_tokenizers.WhitespaceSplit())
    options = {"special_tokens": [*SPECIAL.values()], "show_progress": False, **marks.get(kind, {})}
    trainer = trainers.BpeTrainer(vocab_size=170, **options)
    tokenizer.train_from_iterator([*SENTENCES, *sample("test.de"), "Q: A"], trainer)
    if single:
        ids = [("<s>", 0), ("</s>", 1)]
        tokenizer.post_processor = processors.TemplateProcessing(single=single, special_tokens=ids)
    config = {"tokenizer_class": "PreTrainedTokenizerFast", **SPECIAL}
    return {"m/tokenizer.json": tokenizer.to_str(), "m/tokenizer_config.json": json.dumps(config)}


def texts(build, tokenizer, files=None, **dataset):
    files = {"train.txt": lines(SENTENCES), **(files or {})}
    return loaders.load(build(single(tokenizer, **dataset), files) / "lm")["train"]


PRETRAINED = {"type": "pretrained", "path": "./m"}


@pytest.mark.parametrize("kind", ["##", "</w>", "Ġ", "▁", "sentencepiece"])
def test_the_pieces_of_a_word_are_masked_together(build, kind):
    if kind == "sentencepiece":
        split = texts(build, {"type": kind, "vocab_size": 330}, special_ids={"mask": 4})
    else:
        split = texts(build, PRETRAINED, model_folder(kind))
    tokenizer, words = split.tokenizers["text"], []
    loader = MaskedLoader(
        split, batch_size=1, whole_words=True, shuffle=False, mask_probability=0.5
    )
    for text, batch in zip(SENTENCES, loader, strict=True):
        ids, labels = (batch[name][0, 1:-1] for name in ("input_ids", "labels"))
        spelt = text.split()
        ends = [len(tokenizer.encode(" ".join(spelt[:n]))) for n in range(len(spelt) + 1)]
        for own in map(slice, ends, ends[1:]):
            (chosen,) = set((labels[own] != -100).tolist())
            assert len(set((ids[own] == tokenizer.mask_id).tolist())) == 1
            words.append((chosen, len(ids[own])))
    assert max(pieces for chosen, pieces in words if chosen) > 2
    # Neighbouring words are chosen apart.
    assert len(list(groupby(chosen for chosen, _ in words))) / len(words) == pytest.approx(
        0.5, abs=0.1
    )


def test_whole_words_refuses_pieces_without_marks(build):
    with pytest.raises(InputError, match="show where a word starts"):
        MaskedLoader(texts(build, PRETRAINED, model_folder("")), batch_size=1, whole_words=True)


@pytest.mark.parametrize("framing", ["<s> $A", "$A </s>", "<s> $A </s>", None])
def test_bos_follows_the_tokenizer_in_both_causal_loaders(build, framing):
    split = texts(build, PRETRAINED, model_folder("▁", framing))
    has_bos = "<s>" in (framing or "")
    first = CausalLoader(split, batch_size=4).peek()["input_ids"][:, 0]
    assert (first == 0).tolist() == [has_bos] * 4
    (packed,) = PackedLoader(split, batch_size=99, seq_len=99, cut=False)
    assert (packed["input_ids"] == 0).sum() == has_bos * len(split)


@pytest.mark.parametrize("type", ["bytelevel", "sentencepiece"])
def test_a_prompt_that_ends_in_a_space_hides_no_word_of_the_answer(build, type):
    hook = "def ask(source, target, a, b):\n    return None, f'Q: {target}', 'Q: '\n"
    config = phrases(tokenizer={"type": type, "vocab_size": 500}, preprocess="hook.py:ask")
    data = loaders.load(build(config, {"hook.py": hook}) / "mt")
    answers = [
        data.tokenizers["target"].decode(batch["labels"][batch["labels"] != -100]).strip()
        for batch in CausalLoader(data["test"], batch_size=1)
    ]
    assert answers == sample("test.en")
    (packed,) = PackedLoader(data["test"], batch_size=99, seq_len=256)
    learnt = packed["labels"][packed["labels"] != -100].numpy()
    ends = (learnt == data.tokenizers["target"].eos_id).nonzero()[0] + 1
    found = [data.tokenizers["target"].decode(ids).strip() for ids in np.split(learnt, ends[:-1])]
    assert sorted(found) == sorted(answers)
    decode, prompts = data.tokenizers["target"].decode, data["test"].to_pandas()["prompt_ids"]
    for row, batch in enumerate(PairLoader(data["test"], batch_size=1)):
        prompt, target = batch["prompt"][0].tolist(), batch["target"][0].tolist()
        assert prompt == target[: batch["prompt_len"]] == prompts[row].tolist()
        assert decode(target[len(prompt) :]).strip() == answers[row]


def test_a_pair_of_two_vocabularies_is_no_causal_row(build):
    word = {"type": "word"}
    data = loaders.load(build(phrases(tokenizer={"source": word, "target": word})) / "mt")
    with pytest.raises(InputError, match="CausalLoader puts both sides in one row"):
        CausalLoader(data["test"], batch_size=1)
