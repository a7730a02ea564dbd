"""The recipes for torchtitan and Megatron-LM, with stand-ins for what they import from those."""

import runpy
import sys
from argparse import ArgumentParser
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from types import SimpleNamespace

import pytest
import torch

import loaders
from tests.building import ROOT, build_in, lines, single
from tests.segmented import WORD, sentences

ROWS, SEQ_LEN, GROUP = 2, 16, 2  # a group's processes hold one tensor-parallel model


@pytest.fixture(scope="module")
def artifact(tmp_path_factory):
    files = {f"{name}.txt": lines(sentences(name, 40)) for name in ("train", "valid")}
    store = build_in(tmp_path_factory.mktemp("trainers"), single(WORD, ("train", "valid")), files)
    return str(store / "lm")


def recipe(name, monkeypatch, modules):
    for module, names in modules.items():
        monkeypatch.setitem(sys.modules, module, SimpleNamespace(**names))
    return SimpleNamespace(**runpy.run_path(str(ROOT / "examples" / name)))


def as_process(monkeypatch, process, processes):
    """Set what torchrun would, and return the data-parallel rank and world size."""
    monkeypatch.setenv("RANK", str(process))
    monkeypatch.setenv("WORLD_SIZE", str(processes))
    return process // GROUP, processes // GROUP


def one_process(artifact, count, **options):
    """Return the ids and labels of the first batches that a single process would get."""
    split = loaders.load(artifact)["train"]
    options |= {"batch_size": ROWS, "seq_len": SEQ_LEN, "shift": True, "distribute": False}
    return list(islice(loaders.PackedLoader(split, **options), count))


def in_turn(by_process):
    """Return each group's batches step by step, once its processes are seen to agree."""
    assert by_process[::GROUP] == by_process[1::GROUP]
    return [batch for step in zip(*by_process[::GROUP], strict=True) for batch in step]


class BaseDataLoader:
    @dataclass(kw_only=True, slots=True)
    class Config:
        max_num_documents: int | None = None
        num_mtp_layers: int = 0


TORCHTITAN = {
    "torchtitan.components.data.loader": {"BaseDataLoader": BaseDataLoader},
    "torchtitan.components.data.types": {"TokenizedTrainingMicrobatch": SimpleNamespace},
}


@pytest.fixture
def titan(artifact, monkeypatch):
    """A function from a process's number, and the number of them, to its loader."""
    kind = recipe("torchtitan_data.py", monkeypatch, TORCHTITAN).ArtifactLoader

    def make(process, processes, tokens=ROWS * SEQ_LEN, **config):
        rank, size = as_process(monkeypatch, process, processes)
        sizes = {"max_context_length": SEQ_LEN, "num_tokens_per_microbatch": tokens}
        config = kind.Config(artifact=artifact, **config)
        return kind(config, dp_rank=rank, dp_world_size=size, tokenizer=None, **sizes)

    return make


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
def test_torchtitan_resumes_on_more_tensor_parallel_groups(artifact, titan, tmp_path):
    import torch.distributed.checkpoint as dcp

    def steps(loader):
        return [(x.input.tolist(), x.labels.tolist()) for x in islice(loader, 2)]

    first, second = [titan(n, 4) for n in range(4)], [titan(n, 6) for n in range(6)]
    found = in_turn(list(map(steps, first)))
    dcp.save({"dataloader": first[0]}, checkpoint_id=tmp_path)
    for loader in second:
        dcp.load({"dataloader": loader}, checkpoint_id=tmp_path)
    found += in_turn(list(map(steps, second)))
    wanted = one_process(artifact, 10, isolate=True)
    assert found == [
        (x["input_ids"].ravel().tolist(), x["labels"].ravel().tolist()) for x in wanted
    ]


def test_torchtitan_gets_full_microbatches_and_their_counts_over_epochs(titan):
    loader = titan(2, 6)
    batches = list(islice(loader, 2 * len(loader.loader) + 1))
    assert loader.loader.epoch == 2 and any(x.padding_mask[SEQ_LEN:].all() for x in batches)
    for x in batches:
        shapes = {tensor.shape for tensor in (x.input, x.labels, x.positions, x.padding_mask)}
        assert shapes == {(ROWS * SEQ_LEN,)} and (x.labels[x.padding_mask] == -100).all()
        assert x.loss_token_counts.tolist() == int((x.labels >= 0).sum())
        assert x.routing_token_counts.tolist() == [int((~x.padding_mask).sum())]
        goes_on = x.positions[1:] > 0
        assert x.labels[:-1][goes_on & ~x.padding_mask[:-1]].equal(
            x.input[1:][goes_on & ~x.padding_mask[:-1]]
        )


@pytest.mark.parametrize("options", [{"tokens": 24}, {"num_mtp_layers": 1}])
def test_torchtitan_is_refused_what_the_recipe_cannot_give(titan, options):
    with pytest.raises(ValueError, match=r"multiple of|neither"):
        titan(0, 2, **options)


@pytest.fixture
def megatron(artifact, monkeypatch, tmp_path):
    """A function from a process's number, and the number of them, to its three iterators."""
    args = SimpleNamespace(micro_batch_size=ROWS, seq_length=SEQ_LEN, seed=0)
    ranks = SimpleNamespace()

    def checkpoint_name(folder, iteration, pipeline_rank, basename):
        return f"{folder}/{iteration}-{pipeline_rank}-{basename}"

    modules = {
        "megatron.core": {"parallel_state": ranks},
        "megatron.training": {"get_args": lambda: args},
        "megatron.training.checkpointing": {"get_checkpoint_name": checkpoint_name},
    }
    module = recipe("megatron_data.py", monkeypatch, modules)
    words = ["--artifact", artifact, "--loader-states", str(tmp_path)]
    module.add_arguments(ArgumentParser()).parse_args(words, args)

    def make(process, processes, iteration=0):
        rank, size = as_process(monkeypatch, process, processes)
        ranks.get_data_parallel_rank = lambda: rank
        ranks.get_data_parallel_world_size = lambda: size
        args.iteration = iteration
        return module.provide([None] * 3)

    return make


def test_megatron_resumes_on_more_tensor_parallel_groups(artifact, megatron, tmp_path):
    def steps(iterator):
        batches = next(iterator), next(iterator)
        return [x["labels"].where(x["loss_mask"] == 1, -100).tolist() for x in batches]

    first = [megatron(n, 4)[0] for n in range(4)]
    found = in_turn(list(map(steps, first)))
    saved = {"dataloader_state_dict": first[0].save_state()}
    torch.save(saved, tmp_path / "2-0-train_dataloader_dprank000.pt")
    found += in_turn([steps(megatron(n, 6, iteration=2)[0]) for n in range(6)])
    assert found == [x["labels"].tolist() for x in one_process(artifact, 10)]


def test_megatron_scores_each_validation_token_once_in_full_microbatches(artifact, megatron):
    labels = Counter()
    for process in range(0, 6, GROUP):
        _, valid, test = megatron(process, 6)
        assert test is None
        for batch in islice(valid, len(valid.loader)):
            assert {tensor.shape for tensor in batch.values()} == {(ROWS, SEQ_LEN)}
            assert batch["labels"].min() >= 0 and batch["loss_mask"].dtype == torch.float32
            labels.update(batch["labels"][batch["loss_mask"] == 1].tolist())
    split = loaders.load(artifact)["valid"]
    tokenizer = split.tokenizers["text"]
    del labels[tokenizer.bos_id]
    assert labels == Counter(id for x in split for id in [*x["text"].tolist(), tokenizer.eos_id])
