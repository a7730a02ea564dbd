"""More tokens for a pretrained BPE."""

import json

import pytest
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

import loaders
from loaders import InputError
from tests.building import corpusmill_here, hub, lines, sample, single

GREEK = str.maketrans("abdegiklmnoprstu", "αβδεγικλμνοπρστυ")
NEW_TEXT = [row.translate(GREEK) for row in sample("train.de") if row]


def like_llama_3():
    """Its special tokens come after its model's ids, and it takes a known word whole."""
    tokenizer = Tokenizer(models.BPE(ignore_merges=True))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=350, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(sample("train.en"), trainer)
    tokenizer.add_special_tokens(["<s>", "</s>"])
    return tokenizer


def like_llama_2():
    """It takes a row as one word, and spells unknown characters in bytes."""
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", byte_fallback=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    special = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = trainers.BpeTrainer(vocab_size=400, special_tokens=special, show_progress=False)
    tokenizer.train_from_iterator(sample("train.en"), trainer)
    document = json.loads(tokenizer.to_str())
    document |= {"added_tokens": document["added_tokens"][:3], "pre_tokenizer": None}
    tokenizer = Tokenizer.from_str(json.dumps(document))
    spaces = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    tokenizer.normalizer = normalizers.Sequence(spaces)
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)])
    return tokenizer


def extended(build, old, extend, rows, top=None, **dataset):
    config = single({"type": "pretrained", "path": "old.json", "extend": extend}, **dataset)
    files = {"old.json": old.to_str(), "train.txt": lines(rows)}
    return loaders.load(build(config | (top or {}), files) / "lm")


def check_extension(old, data, count):
    new = Tokenizer.from_file(str(data.tokenizers["text"].path / "tokenizer.json"))
    listed = json.loads((data.tokenizers["text"].path / "new_tokens.json").read_bytes())
    size = old.get_vocab_size()
    assert old.get_vocab().items() <= new.get_vocab().items()
    old_merges, merges = (json.loads(x.to_str())["model"]["merges"] for x in (old, new))
    assert merges[: len(old_merges)] == old_merges
    assert [entry["id"] for entry in listed] == list(range(size, size + count))
    document = json.loads(new.to_str())
    document["model"]["ignore_merges"] = False
    by_merges = Tokenizer.from_str(json.dumps(document)).model
    for entry in listed:
        assert [piece.id for piece in by_merges.tokenize(entry["token"])] == [entry["id"]]
        assert new.decode([entry["id"]]) == old.decode(entry["old_ids"])
    return new, {entry["id"]: entry["old_ids"] for entry in listed}


@pytest.mark.parametrize("make", [like_llama_3, like_llama_2])
def test_old_ids_and_merges_stay_and_every_new_token_is_reached(build, make):
    old = make()
    data = extended(build, old, 80, NEW_TEXT, symbols="<new>")
    new, old_pieces = check_extension(old, data, 80)
    assert new.token_to_id("<new>") == old.get_vocab_size() + 80
    assert not any("▁" in new.id_to_token(id).lstrip("▁") for id in old_pieces)
    stored = [row["text"].tolist() for row in data["train"]]
    before = [row.ids for row in old.encode_batch(NEW_TEXT)]
    assert stored == [row.ids for row in new.encode_batch(NEW_TEXT)]
    assert [data.tokenizers["text"].decode(row) for row in stored] == NEW_TEXT
    assert sum(map(len, stored)) < 0.6 * sum(map(len, before))


def test_a_model_from_sentencepiece_keeps_digits_signs_and_line_breaks_apart(build):
    old = like_llama_2()
    rows = [f"{row} 2024, हिन्दी।\n\tx" for row in NEW_TEXT]
    config = single({"type": "pretrained", "path": "old.json", "extend": 80})
    corpus = {"format": "jsonl", "columns": {"en": "text"}, "splits": {"train": "train.jsonl"}}
    config["corpora"]["text"] = corpus
    files = {"old.json": old.to_str(), "train.jsonl": lines(json.dumps({"text": x}) for x in rows)}
    new, _ = check_extension(old, loaders.load(build(config, files) / "lm"), 80)
    assert new.encode("हिन्दी।\n\t").tokens == ["▁हिन्दी", "।", "<0x0A>", "<0x09>"]
    assert new.encode("2024,").ids == old.encode("2024,").ids


def test_the_new_tokens_do_not_depend_on_the_shards(build):
    old = like_llama_3()
    whole = extended(build, old, 40, NEW_TEXT)
    assert (
        extended(build, old, {"tokens": 40}, NEW_TEXT, {"shard_mb": 0.01}).version == whole.version
    )


def test_what_cannot_be_extended_is_refused(build):
    with pytest.raises(InputError, match="extend 9000 is too large for this corpus"):
        extended(build, like_llama_3(), 9000, NEW_TEXT)
    with pytest.raises(InputError, match="which a WordLevel model has not"):
        extended(build, Tokenizer(models.WordLevel({"<unk>": 0}, "<unk>")), 5, NEW_TEXT)


@pytest.mark.parametrize(("lang", "most"), [("hin", 0.65), ("tha", 0.35)])
def test_a_real_model_needs_fewer_tokens_for_text_that_it_did_not_learn_from(
    build, shared, tmp_path, lang, most
):
    from transformers import AutoTokenizer

    old = Tokenizer.from_file(str(hub("HuggingFaceTB/SmolLM2-135M-Instruct")))
    rows = (shared / f"data/ntrex/newstest2019-ref.{lang}.txt").read_text("utf-8").splitlines()
    data = extended(build, old, 1000, rows[:1500], special_ids={"eos": 2})
    new, _ = check_extension(old, data, 1000)
    before, after = (sum(map(len, x.encode_batch(rows[1500:]))) for x in (old, new))
    assert after < most * before
    corpusmill_here("export", "store/lm", "--out", "out", "--format", "tokenizer", cwd=tmp_path)
    theirs = AutoTokenizer.from_pretrained(tmp_path / "out")
    assert theirs(rows[0]).input_ids == data["train"][0]["text"].tolist()
    assert (tmp_path / "out/new_tokens.json").is_file()
