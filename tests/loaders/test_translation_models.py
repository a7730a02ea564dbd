"""`PairLoader(style="transformers")` beside each family's own tokenizer and model."""

import pytest
import torch
import transformers

from loaders import PairLoader
from tests.building import sample
from tests.pretrained import built, their_prefix, their_tokenizer

pytestmark = pytest.mark.slow

MODEL_TYPES = {
    "t5": "t5",
    "bart": "bart",
    "mbart50": "mbart",
    "mbart50-saved": "mbart",
    "nllb": "m2m_100",
    "m2m100": "m2m_100",
    "marian": "marian",
    "marian-multi": "marian",
}


def wanted(name, rows, **options):
    """As `DataCollatorForSeq2Seq` pads them."""
    tokenizer, (sources, targets) = their_tokenizer(name), map(sample, ("test.de", "test.en"))
    features = [
        tokenizer(their_prefix(name) + sources[row], text_target=targets[row], **options)
        for row in rows
    ]
    return transformers.DataCollatorForSeq2Seq(tokenizer, return_tensors="np")(features)


def tiny_model(name):
    tokenizer = built(name).tokenizers["source"]
    ids = {"pad_token_id": tokenizer.pad_id, "eos_token_id": tokenizer.eos_id}
    ids |= {"vocab_size": len(tokenizer), "decoder_start_token_id": tokenizer.pad_id}
    if name == "t5":
        sizes = {"d_ff": 16, "d_kv": 8, "num_layers": 1, "num_heads": 1}
    else:
        each = {"layers": 1, "attention_heads": 1, "ffn_dim": 16, "layerdrop": 0.0}
        sizes = {f"{half}_{key}": each[key] for half in ("encoder", "decoder") for key in each}
    config = transformers.AutoConfig.for_model(MODEL_TYPES[name], d_model=8, **ids, **sizes)
    return transformers.AutoModelForSeq2SeqLM.from_config(config)


@pytest.mark.parametrize("name", MODEL_TYPES)
@pytest.mark.parametrize("max_len", [None, 7])
def test_a_batch_is_what_the_models_tokenizer_gives(name, max_len):
    test, seen = built(name)["test"], []
    cut = {"truncation": True, "max_length": max_len} if max_len else {}
    options = {"style": "transformers", "with_index": True, "max_len": max_len}
    for batch in PairLoader(test, batch_size=8, overlong="truncate", **options):
        seen += (rows := batch.pop("index").tolist())
        expected = {key: value.tolist() for key, value in wanted(name, rows, **cut).items()}
        if max_len:  # The tokenizer would end a cut target with EOS.
            expected["labels"] = wanted(name, rows)["labels"][:, :max_len].tolist()
        assert {key: value.tolist() for key, value in batch.items()} == expected
    assert sorted(seen) == list(range(len(test)))


@pytest.mark.parametrize("name", ["t5", "bart", "mbart50", "nllb", "m2m100", "marian"])
def test_the_model_trains_on_it(name):
    torch.manual_seed(0)
    model, losses = tiny_model(name).eval(), []  # without dropout
    batch = next(iter(PairLoader(built(name)["train"], batch_size=4, style="transformers")))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.03)
    for _ in range(5):
        losses.append(loss := model(**batch).loss)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    assert losses[-1] < losses[0] - 0.1
