"""Accelerate on CPUs: two epochs with a checkpoint on the way, then a run resumed from it."""

import json
import sys
from pathlib import Path

import torch
from accelerate import Accelerator

import loaders

reference, folder = sys.argv[1], Path(sys.argv[2])
accelerator = Accelerator(cpu=True)
log = (folder / f"{accelerator.process_index}.jsonl").open("w", buffering=1)
train = loaders.load(reference)["train"][:100]
loader = loaders.PairLoader(train, batch_size=10, with_index=True, device=accelerator.device)
model = torch.nn.Linear(1, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
accelerator.register_for_checkpointing(loader)

for run in ("plain", "resumed"):
    if run == "resumed":
        accelerator.load_state(folder / "saved")
    for epoch in range(loader.epoch, 2):
        for step, batch in enumerate(loader, 1):
            accelerator.backward(model(batch["target_len"][:, None].float()).mean())
            optimizer.step()
            optimizer.zero_grad()
            record = {"run": run, "kind": "train", "epoch": epoch, "rows": batch["index"].tolist()}
            print(json.dumps(record), file=log)
            if (run, epoch, step) == ("plain", 0, 2):
                accelerator.save_state(folder / "saved")
    accelerator.wait_for_everyone()
accelerator.end_training()
