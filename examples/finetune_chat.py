"""Fine-tune SmolLM2 on conversations, and print its loss and an answer before and after.

corpusmill build --config examples/chat.yaml
python examples/finetune_chat.py examples/store/chat
"""

import argparse
import tempfile
from typing import Any

import torch
from transformers import AutoModelForCausalLM, TrainingArguments

import loaders
from loaders.trainer import Trainer

QUESTION = [
    {"role": "system", "content": "You are a German tutor. Answer in one short line."},
    {"role": "user", "content": "Put this into German: The gardener buys an old clock."},
]


def answer(model: Any, data: loaders.Artifact) -> str:
    """`prepare` frames a conversation as the build did, and asks for the assistant's turn."""
    tokenizer, prepared = data.tokenizers["text"], data.prepare(QUESTION)
    assert prepared is not None
    ids = torch.tensor([prepared.source], device=model.device)
    model.eval()
    output = model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=32)
    return tokenizer.decode(output[0, ids.shape[1] :])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("reference", help="an artifact that was built with the model's tokenizer and `chat`")
    add("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    add("--epochs", type=float, default=1)
    add("--seq-len", type=int, default=256, help="the length of a packed row")
    add("--overlong", choices=["truncate", "drop"], help="for conversations that pass --seq-len")
    add("--accumulate", type=int, default=2, help="rows of each rank in an optimizer step")
    add("--learning-rate", type=float, default=2e-4)
    add("--out", help="a folder to save the model to")
    options = parser.parse_args()

    data = loaders.load(options.reference)
    model = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    packing = {"batch_size": 1, "seq_len": options.seq_len, "overlong": options.overlong}
    with tempfile.TemporaryDirectory() as scratch:
        arguments = TrainingArguments(
            options.out or scratch,
            num_train_epochs=options.epochs,
            gradient_accumulation_steps=options.accumulate,
            learning_rate=options.learning_rate,
            logging_steps=4,
            save_strategy="no",
            use_cpu=not torch.cuda.is_available(),
        )
        trainer = Trainer(
            model,
            arguments,
            train_dataset=loaders.PackedLoader(
                data["train"], accumulate=options.accumulate, **packing
            ),
            eval_dataset=loaders.PackedLoader(data["valid"], **packing),
        )
        before = trainer.evaluate()["eval_loss"], answer(model, data)
        trainer.train()
        after = trainer.evaluate()["eval_loss"], answer(model, data)
        if options.out:
            trainer.save_model()
    if trainer.is_world_process_zero():
        print(QUESTION[-1]["content"])
        for name, (loss, text) in ("before", before), ("after", after):
            print(f"{name}: loss {loss:.3f}, answer {text!r}")


if __name__ == "__main__":
    main()
