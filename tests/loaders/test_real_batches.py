"""The loaders on built artifacts: real corpora, real tokenizers, real models."""

import gzip

import numpy as np
import pytest
import torch
from sentencepiece import SentencePieceProcessor

import loaders
from tests.building import SAMPLE, phrases, sample
from tests.loaders.making import indexes, plain, reference


def test_a_multi30k_epoch_has_each_row_once_within_the_budget_and_little_padding(multi30k):
    loader = loaders.PairLoader(loaders.load(multi30k)["train"], max_tokens=4096, with_index=True)
    memberships = []
    for _ in range(5):
        batches = list(loader)
        assert sorted(indexes(batches)) == list(range(28_998))  # two are in a test set
        sizes = [batch[side].numel() for batch in batches for side in ("source", "target")]
        real = sum(batch["source_len"].sum() + batch["target_len"].sum() for batch in batches)
        assert max(sizes) <= 4096 and real >= 0.95 * sum(sizes)
        memberships += [frozenset(indexes([batch])) for batch in batches]
    assert len(set(memberships)) > 0.98 * len(memberships)


def test_references_are_the_test_sets_lines(multi30k, shared):
    test = loaders.load(multi30k)["test"]
    with gzip.open(shared / "data/multi30k/test_2016_flickr.en.gz", "rt", encoding="utf-8") as file:
        expected = [line.strip() for line in file]
    batches = list(loaders.PairLoader(test, max_tokens=999, with_reference=True, with_index=True))
    found = [text for batch in batches for text in batch["reference"]]
    assert found == [expected[row] for row in indexes(batches)] and len(found) == 1000


def test_multi30k_pairs_are_sampled_by_temperature(shared, build):
    rows = {"de": 9000, "fr": 2000, "cs": 300}
    splits = {"train": shared / "data/multi30k/train"}
    corpora = {
        lang: {"format": "parallel", "langs": [lang, "en"], "splits": splits, "max_rows": count}
        for lang, count in rows.items()
    }
    dataset = {
        "corpora": list(rows),
        "pairs": [[lang, "en"] for lang in rows],
        "tokenizer": {"type": "word", "splitter": "whitespace"},
    }
    train = loaders.load(build({"corpora": corpora, "datasets": {"mt": dataset}}) / "mt")["train"]
    for temperature in 1, 2, 5:
        drawn = dict.fromkeys(rows, 0)
        for batch in loaders.PairLoader(train, max_tokens=4096, temperature=temperature):
            drawn[batch["source_lang"]] += len(batch["source"])
        shares = np.array(list(rows.values())) ** (1 / temperature)
        assert list(drawn.values()) == pytest.approx(11_300 * shares / shares.sum(), abs=1)


def test_tensors_equal_paired_texts(shared, build):
    side = {"type": "sentencepiece", "vocab_size": 400}
    data = loaders.load(build(phrases(tokenizer={"source": side, "target": side})) / "mt")
    models = [
        SentencePieceProcessor(str(*t.path.glob("*.model"))) for t in data.tokenizers.values()
    ]
    script = reference(shared, "paired_text")
    theirs = script.PairedTextDataset(str(SAMPLE / "train.de"), str(SAMPLE / "train.en"), *models)
    batches = list(loaders.PairLoader(data["train"], batch_size=32, bos="source", with_index=True))
    line_of = data["train"].rows.line[range(len(data["train"]))] - 1  # empty rows are dropped
    assert len(batches) == theirs.batch_length(32)
    for batch in batches:
        ours = batch["source"], batch["target_input"], batch["target"]
        assert all(
            map(torch.equal, ours, theirs._get_batch(line_of[batch["index"].numpy()].tolist()))
        )


def test_a_hooks_prompts_and_missing_sources_reach_the_batch(build):
    hook = "def chat(s, t, *_, **__):\n    return None, f'{s}\\n{t}', f'{s}\\n'\n"
    data = loaders.load(build(phrases(preprocess="hook.py:chat"), {"hook.py": hook}) / "mt")
    batch = next(iter(loaders.PairLoader(data["test"], batch_size=4)))
    assert batch["source"].shape == (4, 0) and not batch["source_len"].any()
    decode = data.tokenizers["target"].decode
    for row, (de, en) in enumerate(zip(sample("test.de")[:4], sample("test.en"), strict=False)):
        assert decode(batch["target"][row]) == f"{de}\n{en}"
        assert decode(batch["prompt"][row]).strip() == de
    stock = loaders.collate(data["test"])([data["test"][row] for row in range(4)])
    assert batch.pop("index").tolist() == [0, 1, 2, 3]
    assert plain(stock) == plain(batch)


@pytest.mark.filterwarnings("ignore:.*too short")
def test_bert_windows_without_their_padding_are_unbroken_pieces_of_one_book(shared, build):
    name = "google-bert/bert-base-uncased"
    try:
        pytest.importorskip("huggingface_hub").hf_hub_download(name, "tokenizer.json")
    except Exception:
        pytest.skip(f"needs {name}")
    books = sorted((shared / "data/books").iterdir(), key=lambda path: path.stat().st_size)[:4]
    corpus = {"format": "documents", "lang": "en", "splits": {"train": books}}
    dataset = {
        "corpora": ["books"],
        "lang": "en",
        "tokenizer": {"type": "pretrained", "path": name},
    }
    data = loaders.load(build({"corpora": {"books": corpus}, "datasets": {"d": dataset}}) / "d")
    stored = [row["text"].numpy().tobytes() for row in data["train"]]
    loader = loaders.WindowLoader(
        data["train"], batch_size=8, seq_len=512, blocks=4, sep_padding=True, tail="drop"
    )
    tokens = torch.cat([batch["tokens"] for batch in loader])
    assert tokens.shape[1:] == (4, 513) and {50, 51, 102} <= set(tokens.unique().tolist())
    for blocks in tokens.numpy():
        window = np.append(blocks[:, :-1], blocks[-1, -1])
        text = window[~np.isin(window, [50, 51, 102])].tobytes()
        assert any(text in book for book in stored)


def test_roberta_trains_on_masked_batches(demo):
    transformers = pytest.importorskip("transformers")
    data = loaders.load(demo / "store/mlm")
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    config = transformers.RobertaConfig(
        vocab_size=len(data.tokenizers["text"]), num_hidden_layers=1, **sizes
    )
    model = transformers.RobertaForMaskedLM(config)
    optimizer, losses = torch.optim.Adam(model.parameters(), 1e-2), []
    loader = loaders.MaskedLoader(data["train"], max_tokens=1024)
    for _, batch in zip(range(30), loader.forever(), strict=False):
        loss = model(**batch).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert np.mean(losses[-5:]) < losses[0] - 0.5
