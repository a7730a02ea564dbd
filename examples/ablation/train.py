"""Train a model of the next token, and print its validation loss: train.py DATASET STEPS."""

import json
import sys
from itertools import chain, islice, repeat

import torch

import loaders

data, steps = loaders.load(sys.argv[1]), int(sys.argv[2])
torch.manual_seed(0)
size = len(data.tokenizers["text"])
model = torch.nn.Embedding(size, size)
optimizer = torch.optim.Adam(model.parameters(), 0.1)


def losses(batch: dict[str, torch.Tensor]) -> torch.Tensor:
    """Return the loss of each token that has a label."""
    logits, labels = model(batch["input_ids"][:, :-1]), batch["labels"][:, 1:]
    every = torch.nn.functional.cross_entropy(logits.mT, labels, reduction="none")
    return every[labels != -100]


epochs = repeat(loaders.CausalLoader(data["train"], batch_size=16))
for batch in islice(chain.from_iterable(epochs), steps):
    optimizer.zero_grad()
    losses(batch).mean().backward()
    optimizer.step()
with torch.no_grad():
    valid = torch.cat(list(map(losses, loaders.CausalLoader(data["valid"], batch_size=16))))
print(json.dumps({"version": data.version, "loss": valid.mean().item(), "tokens": len(valid)}))
