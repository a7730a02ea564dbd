"""SubwordDropout against the libraries' own sampling."""

import json
from collections import Counter

import numpy as np
import pytest
import sentencepiece
import tokenizers
from sentencepiece.sentencepiece_model_pb2 import ModelProto

import loaders
from loaders import InputError
from loaders.transforms import SubwordDropout
from tests import pretrained
from tests.building import phrases, sample, slow
from tests.loaders.transforms.drawing import OWN, built, distance, drawn_pairs, pairs

DROPOUT = SubwordDropout(0.2, alpha=0.3)
ODD_TEXTS = [
    "",
    "  Zwei   Leerzeichen\tund ein Tab ",
    "▁ 漢字 und 🙂, 1234567 mal; don't <unk> </s>",
    "Donaudampfschifffahrt" * 12,
    "-" * 150,
]


def library_sampler(tokenizer):
    """Return a function from texts to the ids that the library draws under DROPOUT."""
    if (path := tokenizer.path / "sentencepiece.model").exists():
        sentencepiece.set_random_generator_seed(0)
        model = sentencepiece.SentencePieceProcessor(model_file=str(path))
        is_unigram = model.get_score(400) % 1
        options = {"enable_sampling": True, "alpha": 0.3 if is_unigram else 0.2, "nbest_size": -1}
        return lambda texts: [model.encode(text, **options) for text in texts]
    document = json.loads((tokenizer.path / "tokenizer.json").read_text())
    if document["model"]["type"] == "Unigram":
        return unigram_sampler(document["model"])
    model = tokenizers.Tokenizer.from_str(json.dumps(document))
    model.model.dropout = 0.2
    return lambda texts: [model.encode(text, add_special_tokens=False).ids for text in texts]


def unigram_sampler(unigram):
    """SentencePiece samples these pieces, as `tokenizers` departs from the chances of `alpha`."""
    proto = ModelProto()
    for piece, score in unigram["vocab"]:
        proto.pieces.add(piece=piece, score=score)
    proto.pieces[unigram["unk_id"]].type = ModelProto.SentencePiece.UNKNOWN
    sentencepiece.set_random_generator_seed(0)
    model = sentencepiece.SentencePieceProcessor(model_proto=proto.SerializeToString())
    options = {"enable_sampling": True, "alpha": 0.3, "nbest_size": -1}
    return lambda texts: [model.encode(text, **options) for text in texts]


def our_draws(data, texts):
    split = data.make_split(texts, name="train")
    tags = len(split.groups[0].prefixes[0])
    view = split.transform(SubwordDropout(0.2, alpha=0.3, sides="source"))
    return [source[tags:] for _, source, _ in drawn_pairs(view)]


@pytest.mark.parametrize("name", [*OWN, slow("gpt2"), slow("smollm2"), slow("t5"), slow("xlmr")])
def test_lengths_and_cuts_are_distributed_as_the_librarys(name):
    """`tokenizers` takes no seed, so each bound is about twice what chance alone gives."""
    data = pairs(name)
    theirs = library_sampler(data.tokenizers["source"])
    texts = sample("train.de") * 3
    ours, wanted = our_draws(data, texts), theirs(texts)
    plain = np.mean([len(data.tokenizers["source"].encode(text)) for text in texts[:400]])
    means = [np.mean(list(map(len, rows))) for rows in (ours, wanted)]
    assert means[1] > 1.05 * plain and means[0] == pytest.approx(means[1], rel=0.015)
    assert distance(*(Counter(id for row in x for id in row) for x in (ours, wanted))) < 0.08

    words = ["Kinder", "the rain,"] * 2000
    ours, wanted = our_draws(data, words), theirs(words)
    assert distance(*(Counter(map(tuple, rows)) for rows in (ours, wanted))) < 0.13
    assert distance(*(Counter(map(len, rows)) for rows in (ours, wanted))) < 0.05


@pytest.mark.parametrize("name", [*OWN, slow("gpt2"), slow("bart"), slow("t5"), slow("xlmr")])
def test_tags_stay_and_the_text_decodes_unchanged(name):
    data = pairs(name)
    texts, tokenizer = sample("train.de")[:50] + ODD_TEXTS, data.tokenizers["source"]
    split = data.make_split(texts, texts[::-1], name="train")
    stored = [(row["source"].tolist(), row["target"].tolist()) for row in split]
    drawn = [row[1:] for row in drawn_pairs(split.transform(DROPOUT))]
    assert sum(old != new for old, new in zip(stored, drawn, strict=True)) > 45
    for old, new in zip(sum(stored, ()), sum(drawn, ()), strict=True):
        assert tokenizer.decode(new, keep_special=True) == tokenizer.decode(old, keep_special=True)
        assert name not in OWN or new[0] == old[0]


@pytest.mark.parametrize("name", ["bpe", "bytelevel"])
def test_no_dropout_gives_the_stored_cut_and_full_dropout_single_symbols(name):
    split = pairs(name)["train"][:30]
    assert drawn_pairs(split.transform(SubwordDropout(0))) == drawn_pairs(split)
    assert drawn_pairs(split.transform(SubwordDropout(1e-9))) == drawn_pairs(split)
    dictionary = split.tokenizers["source"].dictionary
    for _, source, _ in drawn_pairs(split.transform(SubwordDropout(1))):
        assert all(len(dictionary[id]) == 1 or "<0x" in dictionary[id] for id in source[1:])


def test_only_the_named_sides_change():
    split = pairs("bpe")["train"][:40]
    plain, drawn = (
        drawn_pairs(split),
        drawn_pairs(split.transform(SubwordDropout(0.3, sides="target"))),
    )
    assert [row[1] for row in drawn] == [row[1] for row in plain]
    assert [row[2] for row in drawn] != [row[2] for row in plain]


@pytest.mark.parametrize("name", ["bpe", slow("unigram"), slow("bytelevel")])
def test_under_a_dictionary_no_draw_has_a_piece_that_it_lacks(name):
    keys = {"dictionary": {"min_count": 3}, "filter": {"max_unknown_share": 1}}
    split = built(phrases(tokenizer=OWN[name], **keys), "mt")["train"]
    tokenizer, changed = split.tokenizers["source"], 0
    assert len(tokenizer) < 400
    for old, new in zip(drawn_pairs(split), drawn_pairs(split.transform(DROPOUT)), strict=True):
        assert tokenizer.decode(new[1]) == tokenizer.decode(old[1])
        assert new[1].count(tokenizer.unk_id) == old[1].count(tokenizer.unk_id)
        changed += new != old
    assert changed > 350


@pytest.mark.slow
@pytest.mark.parametrize("name", ["marian", "m2m100", "mbart50", "nllb"])
def test_a_translation_models_own_numbering_is_kept(name):
    split = pretrained.built(name)["train"]
    plain, drawn = drawn_pairs(split), drawn_pairs(split.transform(DROPOUT))
    assert sum(old != new for old, new in zip(plain, drawn, strict=True)) > 350
    for column, tokenizer in enumerate(split.tokenizers.values(), 1):
        for old, new in zip(plain, drawn, strict=True):
            texts = [tokenizer.decode(row[column], keep_special=True) for row in (old, new)]
            assert texts[0] == texts[1]


def test_a_setting_that_does_not_fit_the_tokenizer_is_refused_with_the_one_that_does():
    with pytest.raises(InputError, match=r"unigram model. Write it as SubwordDropout\(alpha=0.2\)"):
        pairs("unigram")["train"].transform(SubwordDropout(0.1))
    with pytest.raises(InputError, match=r"a BPE. Write it as SubwordDropout\(0.1\)"):
        pairs("bpe")["train"].transform(SubwordDropout(alpha=0.2))
    with pytest.raises(InputError, match="has 'source' and 'target'"):
        pairs("bpe")["train"].transform(SubwordDropout(0.1, sides="text"))
    with pytest.raises(InputError, match="a word tokenizer has only one cut"):
        built(phrases(tokenizer={"type": "word"}), "mt")["train"].transform(DROPOUT)
    with pytest.raises(InputError, match="probability=10: give a number from 0 to 1"):
        SubwordDropout(10)


def test_on_multi30k_the_budget_is_hard_and_costs_little(multi30k):
    split = loaders.load(multi30k)["train"]
    view = split.transform(SubwordDropout(0.1))
    batches = list(loaders.PairLoader(view, max_tokens=4096))
    sides = "source", "target"
    assert max(batch[side].numel() for batch in batches for side in sides) <= 4096
    real = sum(batch[f"{side}_len"].sum() for batch in batches for side in sides)
    assert real / sum(batch[side].numel() for batch in batches for side in sides) > 0.8

    plain, drawn = drawn_pairs(split), drawn_pairs(view, max_tokens=4096)
    assert np.mean([old == new for old, new in zip(plain, drawn, strict=True)]) < 0.02
    for column, tokenizer in enumerate(split.tokenizers.values(), 1):
        path = str(tokenizer.path / "sentencepiece.model")
        model = sentencepiece.SentencePieceProcessor(model_file=path, num_threads=1)
        texts = model.decode([row[column] for row in plain])
        theirs = sum(map(len, model.encode(texts, enable_sampling=True, alpha=0.1)))
        assert sum(len(row[column]) for row in drawn) == pytest.approx(theirs, rel=0.03)
