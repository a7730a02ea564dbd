"""The loop that the examples share: one process or torchrun, a schedule, and checkpoints."""

import argparse
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import islice
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn


def parser(description: str | None, learning_rate: float) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("reference", help="the artifact, such as store/mt or store/mt@v1")
    length = parser.add_mutually_exclusive_group(required=True)
    length.add_argument("--minutes", type=float, help="train this long, resumed runs included")
    length.add_argument("--steps", type=int, help="train up to this step")
    add("--checkpoint", type=Path, help="a file to save to, and to resume from if it exists")
    add("--save-every", type=int, default=200, help="steps between checkpoints and reports")
    add("--stage", help="a node-local folder to read the artifact from, such as /dev/shm")
    add("--accumulate", type=int, default=1, help="each rank's batches in an optimizer step")
    add("--width", type=int, default=192, help="the model's width, a multiple of 4")
    add("--layers", type=int, default=2)
    add("--learning-rate", type=float, default=learning_rate)
    add("--bf16", action="store_true", help="faster where the processor has bfloat16")
    add("--seed", type=int, default=1)
    return parser


@contextmanager
def ranks(seed: int) -> Iterator[torch.device]:
    """Join torchrun's job, if there is one. Loaders over `train` then share out its rows."""
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    else:  # the switch holds for the CPU too, where plain attention is faster on short rows
        torch.backends.cuda.enable_flash_sdp(False)
    if "WORLD_SIZE" in os.environ:
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    torch.manual_seed(seed + rank())  # for dropout; DDP gives every rank the weights of rank 0
    yield device
    if dist.is_initialized():
        dist.barrier()
        dist.destroy_process_group()


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def say(message: str) -> None:
    if rank() == 0:
        print(message, flush=True)


def total(values: Tensor) -> Tensor:
    """The sum over all ranks."""
    if dist.is_initialized():
        dist.all_reduce(values)
    return values


def train(model: nn.Module, loader: Any, options: argparse.Namespace) -> None:
    """`model(batch)` returns the batch's summed loss and the number of tokens in that sum.

    The loader has `accumulate=options.accumulate`.
    """
    device = next(model.parameters()).device
    optimizer = torch.optim.AdamW(
        model.parameters(), betas=(0.9, 0.98), weight_decay=0.1, fused=True
    )
    step, seconds = 0, 0.0
    if options.checkpoint and options.checkpoint.exists():
        saved = torch.load(options.checkpoint, device)
        loader.load_state_dict(saved["loader"], strict=False)  # ranks, batches or mix may differ
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        step, seconds = saved["step"], saved["seconds"]
        say(f"resumed at step {step}")
    parallel = nn.parallel.DistributedDataParallel(model) if dist.is_initialized() else model

    def progress() -> float:
        return float(step / options.steps if options.steps else seconds / 60 / options.minutes)

    model.train()
    batches, started, recent = loader.forever(), time.monotonic() - seconds, torch.zeros(2)
    while progress() < 1:
        for group in optimizer.param_groups:  # up for a tenth of the run, then down to zero
            warm = max(progress() / 0.1, 0.01)
            group["lr"] = options.learning_rate * min(warm, (1 - progress()) / 0.9)
        sums = backward(parallel, list(islice(batches, options.accumulate)), options.bf16)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        # The clock is shared, so that all ranks stop at the same step.
        clock = sums.new_tensor([(time.monotonic() - started) / world_size()])
        sums = total(torch.cat([sums, clock])).cpu()
        step, seconds, recent = step + 1, float(sums[2]), recent + sums[:2]

        if step % options.save_every == 0 or progress() >= 1:
            if options.checkpoint and rank() == 0:  # the loader's state is equal on all ranks
                parts = {"model": model, "optimizer": optimizer, "loader": loader}
                state = {name: part.state_dict() for name, part in parts.items()}
                save({**state, "step": step, "seconds": seconds}, options.checkpoint)
            say(f"step {step}  {seconds:.0f} s  train loss {recent[0] / recent[1]:.3f}")
            recent = torch.zeros(2)


def backward(model: Any, batches: list[dict[str, Tensor]], bf16: bool) -> Tensor:
    """The gradient of a step's mean loss per token. Returns this rank's summed loss and tokens."""
    if "step_tokens" in batches[0]:
        tokens, *_ = [batch.pop("step_tokens") for batch in batches]
    else:  # masks are random, so the ranks must add up their labels
        tokens = total(torch.stack([(batch["labels"] != -100).sum() for batch in batches]).sum())
    sums = []
    for batch in batches:
        waits = dist.is_initialized() and batch is not batches[-1]
        with model.no_sync() if waits else nullcontext():
            with torch.autocast(tokens.device.type, torch.bfloat16, enabled=bf16):
                loss, scored = model(batch)
            (loss * world_size() / tokens.clamp(min=1)).backward()  # DDP averages over the ranks
        sums.append(torch.stack([loss.detach(), scored]))
    return torch.stack(sums).sum(0)


def save(state: dict[str, Any], path: Path) -> None:
    """A job that is killed while saving keeps its previous checkpoint."""
    partial = path.with_name(f"{path.name}.partial")
    partial.parent.mkdir(parents=True, exist_ok=True)
    torch.save(state, partial)
    partial.replace(path)


@torch.no_grad()
def mean_loss(model: nn.Module, loader: Any) -> float:
    """The loss per token, on any number of ranks. The loader has `distribute=True`."""
    model.eval()
    sums = total(torch.stack([torch.stack(model(batch)) for batch in loader]).sum(0))
    return float(sums[0] / sums[1])
