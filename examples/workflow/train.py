"""Train a model that predicts the next word from the last one: train.py DATASET OUTPUT LR."""

import sys

import torch

import loaders

data, output, lr = loaders.load(sys.argv[1]), sys.argv[2], float(sys.argv[3])
size = len(data.tokenizers["text"])
model = torch.nn.Embedding(size, size)
optimizer = torch.optim.Adam(model.parameters(), lr)
loader = loaders.PackedLoader(data["train"], batch_size=4, seq_len=8)
for _ in range(20):
    for batch in loader:
        ids = batch["input_ids"]
        loss = torch.nn.functional.cross_entropy(model(ids[:, :-1]).mT, ids[:, 1:])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
print(f"loss {loss.item():.3f}")
torch.save({"model": model.state_dict(), "version": data.version, "lr": lr}, output)
