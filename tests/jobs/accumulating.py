"""Each optimizer step's gradient over all ranks, beside that of one batch of the same rows."""

from copy import deepcopy

import torch
import torch.distributed as dist
from torch import nn

from loaders import CausalLoader
from tests.loaders.making import pairs


def summed_loss(model, batch):
    logits = model(batch["input_ids"])[:, :-1].flatten(0, 1)
    return nn.functional.cross_entropy(logits, batch["labels"][:, 1:].flatten(), reduction="sum")


def mean_loss(model, batch):
    return summed_loss(model, batch) / (batch["labels"][:, 1:] != -100).sum().clamp(min=1)


def gradient(model):
    flat = torch.cat([own.grad.ravel() for own in model.parameters()])
    model.zero_grad()
    return flat


def gradients(rank):
    torch.manual_seed(0)
    alone = nn.Sequential(nn.Embedding(1000, 8), nn.Tanh(), nn.Linear(8, 1000)).double()
    model = nn.parallel.DistributedDataParallel(deepcopy(alone))
    split, ranks, steps = pairs(53), dist.get_world_size(), []
    batches = list(CausalLoader(split, batch_size=3, accumulate=4, with_index=True))
    for first in range(0, len(batches), 4):
        own, step = batches[first : first + 4], {}
        for batch in own:
            (summed_loss(model, batch) * ranks / batch["step_tokens"]).backward()
        step["accumulated"] = gradient(model)
        for batch in own:
            (mean_loss(model, batch) / 4).backward()
        step["mean of means"] = gradient(model)

        shares = [None] * ranks
        dist.all_gather_object(shares, [row for batch in own for row in batch["index"].tolist()])
        rows = [row for share in shares for row in share if row >= 0]
        (large,) = CausalLoader(split[rows], batch_size=len(rows), distribute=False)
        mean_loss(alone, large).backward()
        fillers = sum(share.count(-1) for share in shares)
        steps.append(step | {"large": gradient(alone), "fillers": fillers})
    return steps
