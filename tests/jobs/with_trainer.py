"""A rank of loaders.trainer. `first` ends by being killed, and `second` resumes that run."""

import gc
import json
import os
import signal
import sys
from pathlib import Path

import torch.distributed as dist
from accelerate import ParallelismConfig
from transformers import AutoModelForCausalLM, TrainerCallback
from transformers.distributed import DistributedConfig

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
    trainer = Seq2SeqTrainer(model := tiny("t5"), args, train_dataset=loader)
    if accumulate:  # the ranks must also share their gradients after an evaluation
        trainer.evaluate(loaders.PairLoader(pairs(4), batch_size=2, style="transformers"))
    trainer.train()
    note(**{f"step {accumulate}": weights(model).tolist()})


def note_inputs(output):
    note(inputs=output.inputs.tolist())
    return {}


# 7 rows in batches of 3 leave the second rank without a row in the last step.
loader = loaders.PairLoader(pairs(7, name="test"), batch_size=3, bucket=True, style="transformers")
generating = {"predict_with_generate": True, "generation_max_length": 5}
args = arguments(folder / "test", include_for_metrics=["inputs"], **generating)
output = Seq2SeqTrainer(tiny("t5"), args, compute_metrics=note_inputs).predict(loader)
note(loss=output.metrics["test_loss"], labels=output.label_ids.tolist())

# 5 rows in batches of 3 give the ranks batches of two sizes.
uneven = loaders.PairLoader(pairs(5, name="test"), batch_size=3, style="transformers")
trainer = Seq2SeqTrainer(tiny("t5"), args, compute_metrics=lambda own: {"rows": len(own.inputs)})
note(uneven_rows=trainer.predict(uneven).metrics["test_rows"])


def refusal(model, **options):
    loader = loaders.CausalLoader(texts(15), batch_size=2, **options)
    try:
        Trainer(model, arguments(folder / "refused"), train_dataset=loader).train()
    except loaders.InputError as error:
        return str(error)


def tensor_parallel_model():
    sharding = DistributedConfig(tp_size=2)
    return AutoModelForCausalLM.from_pretrained(folder / "llama", distributed_config=sharding)


# Accelerate allows tensor parallelism only on accelerators, although it runs on CPUs too.
ParallelismConfig._validate_accelerator = lambda *_: None
note(unshared=refusal(tiny("llama"), distribute=False))
note(global_rank=refusal(tensor_parallel_model(), rank=dist.get_rank(), world_size=2))
for name, options in {"found": {}, "stated": {"rank": 0, "world_size": 1, "accumulate": 8}}.items():
    args = arguments(folder / "tensor", max_steps=1, gradient_accumulation_steps=8)
    loader = loaders.CausalLoader(texts(15), batch_size=2, **options)
    trainer = Trainer(tensor_parallel_model(), args, train_dataset=loader)
    output = trainer.predict(loaders.CausalLoader(texts(15, name="test"), batch_size=4))
    trainer.train()
    found = {"eval_loss": output.metrics["test_loss"], "rows": len(output.label_ids)}
    found |= {"losses": losses(trainer), "weights": weights(trainer.model).tolist()}
    note(**{f"tensor parallel, {name}": found})
dist.destroy_process_group()
