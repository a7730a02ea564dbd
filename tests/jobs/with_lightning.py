"""Lightning under DDP: a plain run, then runs resumed from its checkpoints."""

import json
import os
import sys
import warnings
from pathlib import Path

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

import loaders

warnings.filterwarnings("error", "Assigning to")
reference, folder = sys.argv[1], Path(sys.argv[2])
log = (folder / f"{os.environ['RANK']}.jsonl").open("w", buffering=1)
data = loaders.load(reference)


class Model(lightning.LightningModule):
    def __init__(self, run):
        super().__init__()
        self.run, self.weight = run, torch.nn.Parameter(torch.ones(1))

    def note(self, kind, batch):
        record = {"run": self.run, "kind": kind, "epoch": self.current_epoch}
        print(json.dumps(record | {"rows": batch["index"].tolist()}), file=log)

    def on_train_epoch_start(self):
        if self.run != "plain":
            self.trainer.train_dataloader.set_epoch(self.current_epoch)

    def training_step(self, batch):
        self.note("train", batch)
        return (self.weight * batch["target_len"]).mean()

    def validation_step(self, batch):
        self.note("valid", batch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def fit(run, resume=None, **options):
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=2,
        strategy="ddp",
        max_epochs=3,
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        enable_checkpointing="callbacks" in options,
        **options,
    )
    train = loaders.PairLoader(data["train"][:100], batch_size=10, with_index=True)
    valid = loaders.PairLoader(data["train"][100:121], batch_size=5, shuffle=False, with_index=True)
    trainer.fit(Model(run), train, valid, ckpt_path=resume and folder / f"{resume}.ckpt")


by_step = ModelCheckpoint(folder, "{step}", every_n_train_steps=1, save_top_k=-1)
by_epoch = ModelCheckpoint(folder, "{epoch}", save_top_k=-1)
fit("plain", callbacks=[by_step, by_epoch])
for checkpoint in ("step=2", "step=5", "step=7", "epoch=0", "epoch=1"):
    fit(checkpoint, checkpoint)
fit("limited", limit_train_batches=2)
