"""`Split.search` gives what a search of each row's decoded text gives."""

import random

import pytest
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

import loaders
from loaders.errors import InputError
from loaders.views import search, sieve
from tests import pretrained
from tests.building import ROOT, build_in, hub, phrases, sample, slow
from tests.chats import jsonl
from tests.tokenizers.structures import awkward

ROWS = [
    *sample("train.de")[:150],
    *filter(str.strip, awkward(150, longest=14)),
    "a" + " " * 300 + "b",
]
SPECIAL = ["<unk>", "<s>", "</s>", "<pad>"]


def library_model(kind):
    """Return a tokenizer.json with that decoder."""
    keys = {"vocab_size": 300, "special_tokens": SPECIAL}
    if kind == "wordpiece":
        model, trainer = models.WordPiece(unk_token="<unk>"), trainers.WordPieceTrainer(**keys)
        steps = (
            normalizers.BertNormalizer(),
            pre_tokenizers.BertPreTokenizer(),
            decoders.WordPiece(),
        )
    elif kind == "suffix":
        model = models.BPE(unk_token="<unk>", end_of_word_suffix="</w>")
        trainer = trainers.BpeTrainer(end_of_word_suffix="</w>", **keys)
        steps = normalizers.Lowercase(), pre_tokenizers.Whitespace(), decoders.BPEDecoder()
    else:
        model, trainer = models.Unigram(), trainers.UnigramTrainer(unk_token="<unk>", **keys)
        steps = normalizers.NFKC(), pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokenizer = Tokenizer(model)
    tokenizer.normalizer, tokenizer.pre_tokenizer, tokenizer.decoder = steps
    tokenizer.train_from_iterator(ROWS[:200], trainer)
    return tokenizer.to_str()


TRAINED = {
    "bpe": {"tokenizer": {"type": "sentencepiece", "vocab_size": 450}, "symbols": ["New York"]},
    "unigram": {
        "tokenizer": {
            "type": "sentencepiece",
            "model": "unigram",
            "vocab_size": 250,
            "normalize": "nmt_nfkc_cf",
        }
    },
    "bytelevel": {"tokenizer": {"type": "bytelevel", "vocab_size": 400}, "symbols": ["<formal>"]},
    "renumbered": {
        "tokenizer": {"type": "bytelevel", "vocab_size": 400},
        "dictionary": {"min_count": 4},
    },
    "word": {"tokenizer": {"type": "word", "lowercase": True, "min_count": 2}},
}
HUB = ["openai-community/gpt2", "google-bert/bert-base-uncased", "google-t5/t5-small"]


def built(folder, kind):
    files = {"train.jsonl": jsonl({"text": row} for row in ROWS)}
    keys = TRAINED.get(kind) or {"tokenizer": {"type": "pretrained", "path": "tokenizer.json"}}
    if kind not in TRAINED:
        files["tokenizer.json"] = hub(kind).read_bytes() if kind in HUB else library_model(kind)
    corpus = {"format": "jsonl", "columns": {"de": "text"}, "splits": {"train": "train.jsonl"}}
    dataset = {"corpora": ["text"], "lang": "de", "segment_mb": 0.003, **keys}
    dataset["filter"] = {"max_unknown_share": 1}
    with pretrained.without_comparing():
        config = {"corpora": {"text": corpus}, "datasets": {"lm": dataset}}
        return loaders.load(build_in(folder, config, files) / "lm")


def decoded_sides(split):
    """Return each row's text by side, without its tags."""
    rows = []
    for position, row in enumerate(split):
        group = split.groups[split.group_of(split.stored(position))]
        sides = zip(split.tokenizers.items(), group.prefixes, strict=True)
        rows.append(
            [
                "" if row[x] is None else tokenizer.decode(row[x][len(tags) :], keep_special=True)
                for (x, tokenizer), tags in sides
            ]
        )
    return rows


def check_against_decoded_text(split, count):
    rows, rng = decoded_sides(split), random.Random(0)
    tokenizers = list(split.tokenizers.values())
    for _ in range(count):
        whole = rng.choice([side for sides in rows for side in sides if side])
        start = rng.randrange(len(whole))
        text = whole[start : start + rng.choice([1, 2, 3, 5, 9, 20, 45, 400])]
        hits = split.search(text)
        assert hits["index"].is_monotonic_increasing and hits["index"].is_unique
        assert {n for n, sides in enumerate(rows) if any(text in x for x in sides)} <= set(
            hits["index"]
        ), text
        for hit in hits.itertuples():
            side = split.columns.index(hit.side)
            ids = tokenizers[side].encode(text.strip())
            changed = tokenizers[side].decode(ids, keep_special=True).strip()
            forms = text, text.replace(text.strip(), changed)
            assert rows[hit.index][side].startswith(forms, hit.char), text
            assert any(form in hit.context for form in forms)


@pytest.mark.parametrize(
    "kind",
    [
        "bytelevel",
        *map(slow, ["bpe", "unigram", "renumbered", "word", "wordpiece", "suffix", "metaspace"]),
        *map(slow, HUB),
    ],
)
def test_it_finds_what_a_search_of_the_decoded_text_finds(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(sieve, "_CHUNK", 50)
    monkeypatch.setattr(search, "_BLOCK", 170)
    train = built(tmp_path, kind)["train"]
    assert train.rows.segment_count > 2
    check_against_decoded_text(train, 10 if kind in (*HUB, "bytelevel") else 25)
    if kind == "bytelevel":
        assert train.search("a" + " " * 300 + "b")["line"].tolist() == [len(ROWS)]


@pytest.mark.slow
def test_pairs_of_a_model_whose_vocabulary_renumbers_its_pieces_are_searched():
    check_against_decoded_text(pretrained.built("marian-multi")["valid"], 25)


@pytest.mark.slow
def test_a_text_is_found_as_it_was_written_under_a_tokenizer_that_changes_it(tmp_path):
    train = built(tmp_path, "wordpiece")["train"]
    assert ROWS[3] != ROWS[3].lower()
    assert 4 in train.search(ROWS[3])["line"].tolist()
    with pytest.warns(UserWarning, match="no token for a part"):
        assert train.search("der 猫").empty


def test_a_hit_says_where_the_text_is_in_the_view_the_file_and_the_ids(demo):
    data = loaders.load(demo / "store/mt")
    train, text = data["train"], " ".join(sample("train.en")[7].split()[1:4])
    frame = train.to_pandas()
    hits = train.search(text)
    assert hits["index"].tolist() == frame.index[frame.target_text.str.contains(text)].tolist()
    assert hits["line"].tolist() == frame.line[hits["index"]].tolist()
    assert set(hits.file) == {"sample/train.en"} and set(hits.side) == {"target"}
    for hit in hits.itertuples():
        row, decode = train[hit.index], data.tokenizers["target"].decode
        ids = [*row["source"].tolist(), *row["target"].tolist()]
        assert text in decode(ids[hit.start :]) and text not in decode(ids[hit.start + 1 :])
    first = int(hits["index"][0])
    others = frame.index.difference(hits["index"])[:2].tolist()
    assert train[[others[0], first, others[1], first]].search(text)["index"].tolist() == [1, 3]
    assert train[first + 1 :].search(text)["index"].tolist() == list(hits["index"][1:] - first - 1)
    assert list(train[:0].search(text).columns) == list(hits.columns)
    assert data.make_split(["Hallo"], [f"{text}, {text}"]).search(text).times.tolist() == [2]
    for wrong in ("", None, "\udc80"):
        with pytest.raises(InputError):
            train.search(wrong)


@pytest.mark.slow
def test_tags_are_no_text_and_a_staged_split_is_searched(tmp_path):
    config = phrases(source_prefix="<to:{target_lang}>", segment_mb=0.004)
    store = build_in(tmp_path, config)
    train = loaders.load(store / "mt")["train"]
    assert train.search("<to:en>").empty
    staged = loaders.load(store / "mt", tmp_path / "stage", stage_mb=0.34)["train"]
    assert len(hits := staged.search("der ")) and hits.equals(train.search("der "))


@pytest.mark.slow
def test_the_artifacts_of_older_releases_are_searched():
    manifests = sorted((ROOT / "tests/stored").rglob("manifest.json"))
    assert manifests
    for manifest in manifests:
        check_against_decoded_text(loaders.load(manifest.parent)["train"], 3)
