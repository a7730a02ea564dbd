"""Packed batches under `torch.compile`, FlexAttention and models with convolutions or Mamba."""

import importlib
from itertools import pairwise

import pytest
import torch

from loaders import Mix, PackedLoader
from tests.loaders.causal import causal_split
from tests.loaders.making import BOS, EOS, PAD

pytestmark = pytest.mark.slow

LENGTHS = [3, 9, 40, 12, 1, 7, 20, 5, 2, 2, 30, 11, 6]
MAMBA = {"mamba_n_heads": 2, "mamba_d_state": 4, "mamba_chunk_size": 8}
HYBRIDS = {
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "granitemoehybrid": {"layer_types": ["mamba", "attention"], "num_local_experts": 0, **MAMBA},
}


def model_of(family, **settings):
    from transformers import AutoConfig, AutoModelForCausalLM

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2}
    sizes |= {"vocab_size": 300, "num_attention_heads": 2, "num_key_value_heads": 2}
    ids = {"pad_token_id": PAD, "bos_token_id": BOS, "eos_token_id": EOS}
    config = AutoConfig.for_model(family, initializer_range=0.5, **sizes, **ids, **settings)
    return AutoModelForCausalLM.from_config(config).eval()


def loader_of(**options):
    split, _ = causal_split("text", LENGTHS, bos=True)
    return PackedLoader(split, **{"batch_size": 2, "seq_len": 16, "isolate": True} | options)


def documents(seq_idx):
    """Yield the row and the columns of each document."""
    for row, numbers in enumerate(seq_idx):
        edges = [0, *numbers.unique_consecutive(return_counts=True)[1].cumsum(0).tolist()]
        yield from ((slice(row, row + 1), slice(*ends)) for ends in pairwise(edges))


def compilations(function, batches):
    """Return how many graphs `torch.compile` makes for these batches, and each one's result."""
    graphs = []

    def backend(graph, _):
        graphs.append(graph)
        return graph.forward

    torch.compiler.reset()
    compiled = torch.compile(function, backend=backend, dynamic=False, fullgraph=True)
    results = [compiled(**batch) for batch in batches]
    return len(graphs), results


@pytest.mark.parametrize("mixed", [False, True])
def test_a_function_of_every_key_compiles_once_in_an_epoch_only_with_static(mixed):
    def total(**batch):
        return sum(x.sum() if torch.is_tensor(x) else x for x in batch.values())

    long, short = (causal_split("text", lengths)[0] for lengths in ([20, 9, 30], [1, 2] * 9))
    data = Mix({"long": long, "short": short}) if mixed else causal_split("text", LENGTHS[:7])[0]
    options = {"batch_size": 2, "seq_len": 16, "cut": False, "isolate": True, "shift": True}
    options |= {"rank": 1, "world_size": 2, "accumulate": 2, "with_index": True}
    assert compilations(total, PackedLoader(data, static=True, **options))[0] == 1
    assert compilations(total, PackedLoader(data, **options))[0] > 1


def test_a_llama_compiles_once_in_an_epoch_and_has_the_same_losses():
    model, batches = model_of("llama"), list(loader_of(batch_size=4))
    assert len(batches[-1]["labels"]) < 4
    with torch.no_grad():
        count, outputs = compilations(model, loader_of(batch_size=4, static=True))
        losses = [model(**batch).loss.item() for batch in batches]
    assert count == 1
    assert [output.loss.item() for output in outputs] == pytest.approx(losses, rel=1e-5)


@pytest.mark.filterwarnings("ignore:flex_attention called without torch.compile")
@pytest.mark.parametrize("cut", [True, False])
def test_flex_attention_over_seq_idx_is_that_of_each_document_alone(cut):
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention
    from torch.nn.functional import scaled_dot_product_attention as attention

    (batch,) = loader_of(batch_size=16, cut=cut, static=True)
    seq_idx = batch["seq_idx"]

    def may_attend(row, head, query, key):
        return (key <= query) & (seq_idx[row, query] == seq_idx[row, key])

    inputs = torch.randn(3, 16, 1, 16, 8, generator=torch.Generator().manual_seed(0))
    mask = create_block_mask(may_attend, 16, None, 16, 16, device="cpu")
    packed = flex_attention(*inputs, block_mask=mask)
    for row, columns in documents(seq_idx):
        alone = attention(*inputs[:, row, :, columns], is_causal=True)
        assert torch.allclose(packed[row, :, columns], alone, atol=1e-5)
    assert not torch.allclose(packed, attention(*inputs, is_causal=True), atol=1e-2)


def leak(model, batch, seq_idx):
    """Return the most that a logit differs from that of its document run alone."""
    with torch.no_grad():
        logits = model(**batch).logits
        gaps = (logits[at] - model(batch["input_ids"][at]).logits for at in documents(seq_idx))
        return max(gap.abs().max().item() for gap in gaps)


def imitate_kernels(monkeypatch, family):
    """Put in functions that start anew where `seq_idx` changes, as the CUDA kernels are to."""
    module = importlib.import_module(f"transformers.models.{family}.modeling_{family}")
    convolve, scan = module.causal_conv1d_fn, getattr(module, "mamba2_chunk_scan", None)

    def convolve_apart(states, *weights, seq_idx=None, **options):
        output = convolve(states, *weights, **options).clone()
        for row, columns in () if seq_idx is None else documents(seq_idx):
            output[row, :, columns] = convolve(states[row, :, columns], *weights, **options)
        return output

    def scan_apart(states, dt, A, B, C, seq_idx=None, **options):
        output = scan(states, dt, A, B, C, **options)
        for at in () if seq_idx is None else documents(seq_idx):
            output[at] = scan(states[at], dt[at], A, B[at], C[at], **options)
        return output

    monkeypatch.setattr(module, "causal_conv1d_fn", convolve_apart)
    monkeypatch.setattr(module, "mamba2_chunk_scan", scan_apart, raising=False)


@pytest.mark.parametrize("family", HYBRIDS)
def test_a_hybrid_model_leaks_without_seq_idx_and_with_it_refuses_or_does_not(family, monkeypatch):
    model, options = model_of(family, **HYBRIDS[family]), {"batch_size": 4, "cut": False}
    batch, bare = (loader_of(with_documents=x, **options).peek() for x in (None, False))
    assert leak(model, bare, batch["seq_idx"]) > 0.1
    with pytest.raises(ValueError, match="keep packed sequences apart"):  # as it has no kernels
        model(**batch)
    imitate_kernels(monkeypatch, family)
    assert leak(model, bare, batch["seq_idx"]) > 0.1
    assert leak(model, batch, batch["seq_idx"]) < 1e-4
