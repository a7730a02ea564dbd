"""A rank of loaders.trainer. `first` ends by being killed, and `second` resumes that run."""

import gc
import json
import os
import signal
import sys
from pathlib import Path

import torch.distributed as dist
from transformers import TrainerCallback

import loaders
from loaders.trainer import Seq2SeqTrainer, Trainer
from tests.loaders.making import pairs, texts
from tests.loaders.tiny_models import arguments, losses, tiny, weights

folder, launch = Path(sys.argv[1]), sys.argv[2]
gc.freeze()  # each Trainer collects garbage, and would walk all that is imported


class Killer(TrainerCallback):
    def on_step_end(self, args, state, control, **kwargs):
        if state.global_step == 9:
            dist.barrier()
            os.kill(os.getpid(), signal.SIGKILL)


def note(**values):
    with (folder / f"{os.environ['RANK']}.jsonl").open("a") as file:
        print(json.dumps(values), file=file)


def long_run(name, *callbacks):
    options = {"num_train_epochs": 3, "gradient_accumulation_steps": 2, "optim": "adamw_torch"}
    saving = {"save_strategy": "steps", "save_steps": 7, "learning_rate": 0.01}
    args = arguments(folder / name, **options, **saving, ddp_find_unused_parameters=False)
    loader = loaders.CausalLoader(texts(70), max_tokens=70, accumulate=2)
    return Trainer(tiny("llama", 0.2), args, train_dataset=loader, callbacks=list(callbacks))


if launch == "first":
    (trainer := long_run("unbroken")).train()
    note(unbroken=losses(trainer), unbroken_weights=weights(trainer.model).tolist())
    long_run("broken", Killer()).train()

(trainer := long_run("broken")).train(resume_from_checkpoint=True)
note(resumed=losses(trainer), resumed_weights=weights(trainer.model).tolist())

for accumulate in (None, 4):
    args = arguments(folder / "step", max_steps=1, gradient_accumulation_steps=4)
    loader = loaders.PairLoader(
        pairs(15), batch_size=2, style="transformers", accumulate=accumulate
    )
    Seq2SeqTrainer(model := tiny("t5"), args, train_dataset=loader).train()
    note(**{f"step {accumulate}": weights(model).tolist()})

# 5 rows in batches of 2 leave the second rank without a row in the last step.
loader = loaders.PairLoader(
    pairs(5), batch_size=2, bucket=True, shuffle=False, style="transformers"
)
args = arguments(folder / "test", predict_with_generate=True, generation_max_length=5)
output = Seq2SeqTrainer(tiny("t5"), args).predict(loader)
note(loss=output.metrics["test_loss"], labels=output.label_ids.tolist())
dist.destroy_process_group()
