"""Lightning under DDP: a plain run, runs resumed from its checkpoints, and runs cut short.

A run's name lists the habits of its program, such as "look" or "set_epoch".
"""

import json
import os
import re
import sys
from pathlib import Path

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

import loaders
from tests.loaders.making import pairs

folder = Path(sys.argv[2])
log = (folder / f"{os.environ['RANK']}.jsonl").open("w", buffering=1)
data = loaders.load(sys.argv[1])

page = (Path(__file__).parents[2] / "docs/trainers.md").read_text()
documented = {"lightning": lightning}
exec(re.search(r"^class Data\(.*?\n\n\n", page, re.DOTALL | re.MULTILINE)[0], documented)


class Model(lightning.LightningModule):
    def __init__(self, run):
        super().__init__()
        self.run, self.weight = run, torch.nn.Parameter(torch.ones(1))

    def note(self, kind, batch):
        record = {"run": self.run, "kind": kind, "epoch": self.current_epoch}
        print(json.dumps(record | {"rows": batch["index"].tolist()}), file=log)

    def on_train_epoch_start(self):
        if "set_epoch" in self.run:
            self.trainer.train_dataloader.set_epoch(self.current_epoch)
        if "look" in self.run and self.global_rank == 0:
            next(iter(self.trainer.train_dataloader))

    def training_step(self, batch):
        self.note("train", batch)
        return (self.weight * batch["target_len"]).mean()

    def validation_step(self, batch):
        self.note("valid", batch)

    def configure_optimizers(self):
        if "module" in self.run:  # after this question, Lightning itself loads no loader's state
            assert self.trainer.estimated_stepping_batches > 0
        return torch.optim.SGD(self.parameters(), 0.1)


def fit(run, resume=None, max_epochs=3, **options):
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=2,
        strategy="ddp",
        max_epochs=max_epochs,
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        enable_checkpointing="callbacks" in options,
        **options,
    )
    train = loaders.PairLoader(data["train"][:100], batch_size=10, with_index=True)
    valid = loaders.PairLoader(pairs(21, name="valid"), batch_size=5, distribute="whole" not in run)
    given = [documented["Data"](train, valid)] if "module" in run else [train, valid]
    trainer.fit(Model(run), *given, ckpt_path=resume and folder / f"{resume}.ckpt")


def saving(name):
    by_step = ModelCheckpoint(folder, name + " {step}", every_n_train_steps=1, save_top_k=-1)
    return [by_step, ModelCheckpoint(folder, name + " {epoch}", save_top_k=-1)]


fit("plain", callbacks=saving("plain"))
fit("module", callbacks=saving("module"))
for checkpoint in ("step=2", "step=4", "step=5", "step=7", "epoch=0", "epoch=1"):
    for habit in ("plain", "set_epoch", "look"):
        fit(f"{habit} from {checkpoint}", f"plain {checkpoint}")
    fit(f"module from {checkpoint}", f"module {checkpoint}")

for limit in (1, 2):
    options = {"max_epochs": 6, "limit_train_batches": limit}
    for habit in ("plain", "look", "module"):
        fit(f"{habit}, limit {limit}", callbacks=saving(f"{habit} {limit}"), **options)
    fit(f"module, limit {limit}, resumed", f"module {limit} epoch=1", **options)
fit("set_epoch, limit 2", limit_train_batches=2)
fit("whole", max_epochs=1)
