"""The docs' recipe for Accelerate on CPUs: two epochs, then a run resumed from a checkpoint."""

import json
import math
import sys
from pathlib import Path

import torch
from accelerate import Accelerator

import loaders

reference, folder = sys.argv[1], Path(sys.argv[2])
accelerator = Accelerator(
    cpu=True, gradient_accumulation_steps=2, step_scheduler_with_optimizer=False
)
log = (folder / f"{accelerator.process_index}.jsonl").open("w", buffering=1)
train = loaders.load(reference)["train"][:100]
loader = loaders.PairLoader(train, batch_size=10, with_index=True, device=accelerator.device)
model = torch.nn.Linear(1, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
updates = 2 * math.ceil(len(loader) / accelerator.gradient_accumulation_steps)
scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda update: 1 - update / updates)
rates = []  # of the updates that this batch made
optimizer.register_step_post_hook(lambda real, *_: rates.append(real.param_groups[0]["lr"]))
model, optimizer, scheduler, loader = accelerator.prepare(model, optimizer, scheduler, loader)
accelerator.register_for_checkpointing(loader)

for run in ("plain", "resumed"):
    if run == "resumed":
        accelerator.load_state(folder / "saved")
    for epoch in range(loader.epoch, 2):
        for step, batch in enumerate(loader, 1):
            if loader.epoch > epoch:
                accelerator.step = accelerator.gradient_accumulation_steps - 1
            with accelerator.accumulate(model):
                accelerator.backward(model(batch["target_len"][:, None].float()).mean())
                optimizer.step()
                optimizer.zero_grad()
            if accelerator.sync_gradients:
                scheduler.step()
            record = {"run": run, "kind": "train", "epoch": epoch, "rows": batch["index"].tolist()}
            record |= {"rates": rates, "weight": next(model.parameters()).item()}
            print(json.dumps(record), file=log)
            rates.clear()
            if (run, epoch, step) == ("plain", 0, 2):
                accelerator.save_state(folder / "saved")
    accelerator.wait_for_everyone()
accelerator.end_training()
