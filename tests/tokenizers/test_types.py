"""Each type of tokenizer against its own library."""

import gzip
import random

import pytest
import sentencepiece as spm

import loaders
from corpusmill.planning.freeze import plan_config
from corpusmill.shards.counts import SampleRates
from loaders import InputError
from tests.building import SAMPLE, decoded, hub, lines, parallel, phrases, sample, single
from tests.pretrained import without_comparing

BPE = {"type": "sentencepiece", "vocab_size": 400}
BYTELEVEL = {"type": "bytelevel", "vocab_size": 400}
WORD = {"type": "word"}
AWKWARD = [
    "x² ，  two  spaces\tand a tab",
    "a ▁ b▁",
    "<s> </s> <pad> <unk> <mask>",
    "\0 😀 e\u0301",
]


def multi30k_lines(shared, name):
    text = gzip.decompress((shared / f"data/multi30k/{name}.gz").read_bytes()).decode()
    return [line.strip() for line in text.rstrip().split("\n")]


def multi30k_config(shared, tokenizer):
    config = phrases(tokenizer=tokenizer)
    config["corpora"]["phrases"]["splits"] = {"train": shared / "data/multi30k/train"}
    return config


def roles(tokenizer):
    return tokenizer.pad_id, tokenizer.bos_id, tokenizer.eos_id, tokenizer.unk_id


def model_of(tokenizer):
    return spm.SentencePieceProcessor(str(tokenizer.path / "sentencepiece.model"))


@pytest.mark.parametrize("model", ["bpe", "unigram"])
def test_multi30k_rows_are_sentencepieces_own_and_decode_to_their_lines(shared, build, model):
    config = multi30k_config(shared, {"type": "sentencepiece", "model": model, "vocab_size": 8000})
    data = loaders.load(build(config) / "mt")
    for column, lang in (("source", "de"), ("target", "en")):
        texts, tokenizer = multi30k_lines(shared, f"train.{lang}"), data.tokenizers[column]
        stored = data["train"].to_arrow()[f"{column}_ids"].to_pylist()
        assert (len(tokenizer), len(data["train"])) == (8000, 29_000)
        assert stored == model_of(tokenizer).encode(texts)
        assert list(map(tokenizer.encode, texts[::10])) == stored[::10]
        assert list(map(tokenizer.decode, stored[::10])) == texts[::10]


def test_spacy_gives_the_known_multi30k_vocabularies(shared, build):
    import spacy

    word = {"type": "word", "splitter": "spacy", "lowercase": True, "min_count": 2}
    data = loaders.load(build(multi30k_config(shared, {"source": word, "target": word})) / "mt")
    for column, lang, size in (("source", "de", 7853), ("target", "en", 5893)):
        tokenizer, split = data.tokenizers[column], spacy.blank(lang).tokenizer
        assert (len(tokenizer), roles(tokenizer)) == (size, (0, 2, 3, 1))
        for row, text in list(enumerate(multi30k_lines(shared, f"train.{lang}")))[::10]:
            words = [token.text.lower() for token in split(text)]
            known = [word if word in tokenizer.dictionary else "<unk>" for word in words]
            assert tokenizer.decode(data["train"][row][column]) == " ".join(known)


@pytest.mark.slow
def test_a_shared_spacy_tokenizer_splits_each_column_by_its_language(build):
    rows = [{"de": "z.B. can't", "en": "z.B. can't"}]
    spacy = {"type": "word", "splitter": "spacy"}
    data = loaders.load(
        build(*parallel({"c": {"train": rows}}, [["de", "en"]], tokenizer=spacy)) / "mt"
    )
    assert decoded(data, "train") == [("z.B. can't", "z. B. ca n't")]
    for column, tokenizer in data.tokenizers.items():
        assert tokenizer.encode("z.B. can't") == data["train"][0][column].tolist()


@pytest.mark.parametrize(
    "tokenizer", [BPE, BPE | {"model": "unigram", "vocab_size": 380}, BYTELEVEL]
)
def test_awkward_text_survives_a_round_trip_and_never_becomes_a_special_token(build, tokenizer):
    files = {"train.txt": lines(sample("train.en") + AWKWARD), "test.txt": lines(AWKWARD)}
    data = loaders.load(build(single(tokenizer, ["train", "test"]), files) / "lm")
    assert decoded(data, "test") == [(text,) for text in AWKWARD]
    assert not data.tokenizers["text"].special_ids & set(
        data["test"].rows.segment(0).ids["text"].values.tolist()
    )


@pytest.mark.parametrize("dictionary", [None, {"min_count": 1}])
def test_a_word_that_spells_a_special_token_is_a_word(build, dictionary):
    text = "<s> </s> <pad> <unk> <eos>"
    data = loaders.load(build(single(WORD, dictionary=dictionary), {"train.txt": text}) / "lm")
    assert sorted(data["train"][0]["text"].tolist()) == [4, 5, 6, 7, 8]
    assert decoded(data, "train") == [(text,)]


def test_the_librarys_normalization_is_there_on_request(build):
    data = loaders.load(build(phrases(tokenizer=BPE | {"normalize": "nmt_nfkc"})) / "mt")
    tokenizer = data.tokenizers["target"]
    assert tokenizer.decode(tokenizer.encode("1²  ﬁnds")) == "12 finds"


@pytest.mark.parametrize("tokenizer", [BPE, BPE | {"model": "unigram"}, BYTELEVEL])
@pytest.mark.parametrize("size", [100, 30_000])
def test_a_size_that_cannot_work_is_refused_with_the_nearest_that_does(build, tokenizer, size):
    with pytest.raises(InputError, match=r"datasets.mt.tokenizer: vocab_size .* works is") as error:
        build(phrases(tokenizer=tokenizer | {"vocab_size": size}))
    limit = int(str(error.value).rstrip(".").split()[-1])
    store = build(phrases(tokenizer=tokenizer | {"vocab_size": limit}))
    assert len(loaders.load(store / "mt").tokenizers["source"]) == limit
    with pytest.raises(InputError):
        build(phrases(tokenizer=tokenizer | {"vocab_size": limit + (1 if size > limit else -1)}))


@pytest.mark.parametrize("dictionary", [None, {"min_count": 1}])
@pytest.mark.parametrize("tokenizer", [BPE, BYTELEVEL, WORD])
def test_roles_go_where_they_are_asked_and_may_share_an_id(build, tokenizer, dictionary):
    ids = {"pad": 1, "bos": 2, "eos": 2, "unk": 3, "mask": 9}
    config = phrases(tokenizer=tokenizer, special_ids=ids, dictionary=dictionary)
    data = loaders.load(build(config) / "mt")
    target = data.tokenizers["target"]
    assert (*roles(target), target.mask_id) == (1, 2, 2, 3, 9)
    assert not {1, 2, 3, 9} & set(data["train"].rows.segment(0).ids["target"].values.tolist())
    assert decoded(data, "train")[0] == (sample("train.de")[0], sample("train.en")[0])


@pytest.mark.parametrize("tokenizer", [BPE, BPE | {"model": "unigram"}, BYTELEVEL, WORD])
def test_a_symbol_is_one_token_wherever_it_stands(build, tokenizer):
    symbols = ["<formal>", "<a b>", "<ä,y>"]
    target = loaders.load(build(phrases(tokenizer=tokenizer, symbols=symbols)) / "mt").tokenizers[
        "target"
    ]
    for symbol in symbols:
        ids = target.encode(f"{symbol} The baker{symbol}buys")
        assert [target.decode([id], strip=False).strip() for id in ids].count(symbol) == 2


@pytest.mark.parametrize("tokenizer", [BPE, BYTELEVEL, WORD])
def test_decoding_id_by_id_streams_the_same_text(build, tokenizer):
    target = loaders.load(build(phrases(tokenizer=tokenizer)) / "mt").tokenizers["target"]
    text = sample("train.en")[0]
    first, *rest = target.encode(text)
    assert target.decode([first]) + "".join(target.decode([id], strip=False) for id in rest) == text


def test_bytelevel_is_the_librarys_vocabulary_and_loads_as_robertas(build):
    from tokenizers import ByteLevelBPETokenizer
    from transformers import AutoTokenizer, RobertaTokenizer

    texts = [text for text in sample("train.en") if text] + AWKWARD
    data = loaders.load(build(single(BYTELEVEL), {"train.txt": lines(texts)}) / "lm")
    ours, theirs = data.tokenizers["text"], ByteLevelBPETokenizer()
    specials = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    theirs.train_from_iterator(texts, 400, 2, False, specials)
    assert {token: id for id, token in enumerate(ours.dictionary.tokens)} == theirs.get_vocab()
    for kind in (AutoTokenizer, RobertaTokenizer):
        roberta = kind.from_pretrained(ours.path)
        assert roberta(texts)["input_ids"] == [[0, *r["text"].tolist(), 2] for r in data["train"]]
        assert (roberta.pad_token_id, roberta.mask_token_id) == (1, 4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "ids"),
    [
        ("google-bert/bert-base-uncased", (0, 101, 102, 100)),
        ("openai-community/gpt2", (50256,) * 4),
        ("google-t5/t5-small", (0, None, 1, 2)),
    ],
)
@without_comparing()
def test_a_pretrained_tokenizer_keeps_its_ids_and_is_recorded_by_revision(build, name, ids):
    from tokenizers import Tokenizer

    path = hub(name)
    data = loaders.load(build(phrases(tokenizer={"type": "pretrained", "path": name})) / "mt")
    ours, theirs = data.tokenizers["source"], Tokenizer.from_file(str(path))
    assert roles(ours) == ids
    expected = [theirs.encode(text, add_special_tokens=False).ids for text in sample("test.de")]
    assert [row["source"].tolist() for row in data["test"]] == expected
    assert ours.eos_id not in ours.encode(f"a {ours.dictionary[ours.eos_id]} b")
    assert data.manifest["recipe"]["resources"]["tokenizer"]["revision"] == path.parent.name
    by_file = build(phrases(tokenizer={"type": "pretrained", "path": str(path)}))
    assert loaders.load(by_file / "mt")["test"][0]["source"].tolist() == expected[0]


@without_comparing()
def test_bert_ids_of_whole_books_are_the_librarys(shared, build):
    from tokenizers import Tokenizer

    name, books = "google-bert/bert-base-uncased", sorted(shared.glob("data/books/[39]?-0.txt"))
    theirs, config = (
        Tokenizer.from_file(str(hub(name))),
        single({"type": "pretrained", "path": name}),
    )
    config["corpora"]["text"] |= {"format": "documents", "splits": {"train": books}}
    for row, book in zip(loaders.load(build(config) / "lm")["train"], books, strict=True):
        expected = theirs.encode(book.read_text("utf-8-sig"), add_special_tokens=False)
        assert row["text"].tolist() == expected.ids


def test_an_existing_model_and_dictionary_keep_their_ids_as_nllb_needs(build, tmp_path):
    spm.SentencePieceTrainer.train(
        input=SAMPLE / "train.en", model_prefix=tmp_path / "m", vocab_size=120, minloglevel=2
    )
    model = spm.SentencePieceProcessor(str(tmp_path / "m.model"))
    entries = [*reversed([model.id_to_piece(id) for id in range(3, 120)]), "deu_Latn", "eng_Latn"]
    config = phrases(
        tokenizer={"type": "pretrained", "path": "m.model"},
        dictionary={"path": "dict.txt", "pad_to": 128},
        special_ids={"bos": 2},
        symbols=["<formal>", "\n"],
        source_prefix="deu_Latn",
        target_prefix="eng_Latn",
    )
    data = loaders.load(build(config, {"dict.txt": lines(f"{e} 0" for e in entries)}) / "mt")
    target, row = data.tokenizers["target"], data["test"][0]
    assert (len(target), roles(target)) == (128, (1, 2, 2, 3))
    assert target.dictionary.tokens[4:125] == [*entries, "<formal>", "\n"]
    pieces = model.encode(sample("test.en")[0], out_type=str)
    assert row["target"].tolist() == [122, *(4 + entries.index(piece) for piece in pieces)]
    assert (row["source"][0], row["prompt"].tolist()) == (121, [122])
    assert {123, 124} <= set(target.encode("a<formal>\nb"))
    assert target.decode(row["target"]) == sample("test.en")[0]
    assert target.decode(row["target"], keep_special=True) == f"eng_Latn {sample('test.en')[0]}"


def test_a_dictionary_numbers_by_falling_count_as_fairseq_does(build):
    files = {"train.txt": "b a c\nb a b\nd d\n"}
    data = loaders.load(build(single(WORD, dictionary={"min_count": 2}), files) / "lm")
    tokenizer = data.tokenizers["text"]
    assert (tokenizer.path / "dict.txt").read_text() == "b 3\na 2\nd 2\n"
    assert not (tokenizer.path / "dict.txt.json").exists()
    assert (data["train"][0]["text"].tolist(), roles(tokenizer)) == ([4, 5, 3], (1, 0, 2, 3))


def test_a_word_tokenizer_knows_all_of_a_given_dictionary(build):
    files = {"train.txt": "a new\n", "test.txt": "rare a\n", "dict.txt": "rare 0\na 7\n"}
    config = single(WORD, ["train", "test"], dictionary={"path": "dict.txt"})
    data = loaders.load(build(config, files) / "lm")
    assert [data[split][0]["text"].tolist() for split in ("train", "test")] == [[5, 3], [4, 5]]


def test_an_empty_dictionary_is_refused(build):
    with pytest.raises(InputError, match=r"d\.txt is empty"):
        build(phrases(dictionary={"path": "d.txt"}), {"d.txt": ""})


def test_one_tokenizer_can_have_a_dictionary_for_each_side(build):
    sides = {"source": {"min_count": 1}, "target": {"min_count": 1}}
    config = parallel(
        {"c": {"train": [{"de": "x y", "en": "z"}]}}, [["de", "en"]], dictionary=sides
    )
    tokenizers = loaders.load(build(*config) / "mt").tokenizers
    assert [t.dictionary.tokens[4:] for t in tokenizers.values()] == [["x", "y"], ["z"]]


def test_ids_on_both_sides_of_sixteen_bits_survive(build):
    words = [f"w{n:05}" for n in range(65_540)]
    data = loaders.load(build(single(WORD), {"train.txt": " ".join(words)}) / "lm")
    assert data["train"][0]["text"].tolist() == list(range(4, 65_544))


def test_a_fine_tuning_set_reuses_an_artifacts_vocabulary(build):
    sides = {"source": BPE, "target": BYTELEVEL}
    base = loaders.load(build(phrases(tokenizer=sides, dictionary={"min_count": 3})) / "mt")
    reused = {"type": "artifact", "path": f"store/mt@{base.version}"}
    rows = [{"de": "Der Zebra", "en": "The zebra"}]
    config = parallel({"c": {"tune": rows}}, [["de", "en"]], tokenizer=reused)
    tuned = loaders.load(build(*config) / "mt")
    for column, text in (("source", "Der Zebra"), ("target", "The zebra")):
        assert tuned["tune"][0][column].tolist() == base.tokenizers[column].encode(text)
        assert (
            tuned.tokenizers[column].dictionary.tokens == base.tokenizers[column].dictionary.tokens
        )


def test_temperature_gives_a_small_language_more_of_the_vocabulary(build):
    corpora = {
        "large": {"train": [{"de": text, "en": "a"} for text in sample("train.de") * 5]},
        "small": {"train": [{"fr": text, "en": "a"} for text in sample("test.en")]},
    }

    def tokens(temperature):
        sides = {"source": BPE | {"temperature": temperature}, "target": WORD}
        config = parallel(corpora, [["de", "en"], ["fr", "en"]], tokenizer=sides)
        return loaders.load(build(*config) / "mt").manifest["splits"]["train"][1]["tokens"][
            "source"
        ]

    assert tokens(100) < 0.9 * tokens(1)


def test_training_takes_a_bounded_sample_chosen_by_content(build, tmp_path):
    def model(texts):
        store = build(
            single(BPE | {"vocab_size": 330, "sample_mb": 0.005}), {"train.txt": lines(texts)}
        )
        return (
            loaders.load(store / "lm").tokenizers["text"].path / "sentencepiece.model"
        ).read_bytes()

    texts = sample("train.de")
    assert model(texts) == model(texts[::-1])
    rates = SampleRates.read(
        tmp_path
        / "work"
        / next(x.output for x in plan_config(tmp_path / "config.yaml").tasks if "Sample" in x.stage)
    )
    assert rates.shares["en"] == pytest.approx(0.005 * 2**20 / len("".join(texts).encode()))


def test_no_merge_is_learnt_from_a_symbol_and_one_endless_word_does_not_stall_training(build):
    endless = "".join(random.Random(0).choices("ACGT", k=100_000))
    files = {"train.txt": lines([*(f"<formal>{text}" for text in sample("train.en")), endless])}
    data = loaders.load(build(single(BYTELEVEL, symbols=["<formal>"]), files) / "lm")
    tokens = data.tokenizers["text"].dictionary.tokens
    assert (len(tokens), [token for token in tokens if "orma" in token]) == (400, ["<formal>"])


def test_a_pretrained_word_list_does_not_match_its_special_tokens(build, tmp_path):
    from tokenizers import Tokenizer, models, pre_tokenizers

    theirs = Tokenizer(models.WordLevel({"<unk>": 0, "</s>": 1, "<pad>": 2, "a": 3}, "<unk>"))
    theirs.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    theirs.add_special_tokens(["<unk>", "</s>", "<pad>"])
    theirs.save(str(tmp_path / "t.json"))
    config = single({"type": "pretrained", "path": "t.json"}, filter={"max_unknown_share": 1})
    data = loaders.load(build(config, {"train.txt": "a </s> <pad> a"}) / "lm")
    assert data["train"][0]["text"].tolist() == [3, 0, 0, 3]


def test_a_role_cannot_take_the_id_of_text(build, demo):
    model = loaders.load(demo / "store/mt").tokenizers["target"]
    pretrained = {"type": "pretrained", "path": model.path / "sentencepiece.model"}
    with pytest.raises(InputError, match=r"special_ids\.pad .* the text '\.'"):
        build(phrases(tokenizer=pretrained, special_ids={"pad": model.dictionary.index(".")}))
    with pytest.raises(InputError, match="gives unknown text the id 3"):
        build(phrases(tokenizer=pretrained, special_ids={"unk": 0}))
    config = single(WORD, dictionary={"path": "d.txt"}, special_ids={"mask": 4})
    with pytest.raises(InputError, match=r"special_ids\.mask is 4, .* the text 'the'"):
        build(config, {"train.txt": "the", "d.txt": "the 9"})
    store = build(phrases(tokenizer=pretrained, special_ids={"pad": 1, "bos": 2}))
    assert roles(loaders.load(store / "mt").tokenizers["target"]) == (1, 2, 2, 3)


def test_a_reused_vocabulary_gives_a_new_tag_a_fillers_id_and_never_grows(build):
    base = loaders.load(build(phrases(dictionary={"pad_to": 401})) / "mt")
    reused = {"type": "artifact", "path": base.path}
    tuned = loaders.load(build(phrases(tokenizer=reused, source_prefix="<new>")) / "mt")
    assert (len(tuned.tokenizers["source"]), tuned["test"][0]["source"][0]) == (401, 400)
    with pytest.raises(InputError, match="no id for the tag '<newer>'"):
        build(phrases(tokenizer=reused, source_prefix=["<new>", "<newer>"]))
