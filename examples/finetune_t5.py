"""Fine-tune t5-small on a dataset of pairs, and print its BLEU before and after.

corpusmill build --config examples/multi30k_t5.yaml
python examples/finetune_t5.py examples/store/t5
"""

import argparse
import tempfile

import bleu
import torch
from transformers import AutoModelForSeq2SeqLM, EvalPrediction, Seq2SeqTrainingArguments

import loaders
from loaders.trainer import Seq2SeqTrainer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("reference", help="an artifact that was built with the model's tokenizer")
    add("--model", default="google-t5/t5-small")
    add("--steps", type=int, default=40)
    add("--max-tokens", type=int, default=512, help="the size of each rank's batch")
    add("--learning-rate", type=float, default=3e-4)
    add("--max-length", type=int, default=64, help="the most tokens in a translation")
    add("--out", help="a folder to save the model to")
    options = parser.parse_args()

    data = loaders.load(options.reference)
    train, test = data["train"], data["test"]
    reports = []  # of each evaluation

    def score(output: EvalPrediction) -> dict[str, float]:
        """Predictions come in the split's order, padded with -100."""
        decode, size = data.tokenizers["target"].decode, len(data.tokenizers["target"])
        # T5 has a few more outputs than its tokenizer has ids.
        texts = [decode(ids[(ids >= 0) & (ids < size)]) for ids in output.predictions]
        reports.append(bleu.scores(test, texts))
        return {f"bleu {name}": value for name, (value, _) in reports[-1].items()}

    with tempfile.TemporaryDirectory() as scratch:
        arguments = Seq2SeqTrainingArguments(
            options.out or scratch,
            max_steps=options.steps,
            learning_rate=options.learning_rate,
            warmup_steps=options.steps // 10,
            logging_steps=10,
            save_strategy="no",
            predict_with_generate=True,
            generation_max_length=options.max_length,
            use_cpu=not torch.cuda.is_available(),
        )
        trainer = Seq2SeqTrainer(
            AutoModelForSeq2SeqLM.from_pretrained(options.model),
            arguments,
            train_dataset=loaders.PairLoader(
                train, max_tokens=options.max_tokens, style="transformers"
            ),
            eval_dataset=loaders.PairLoader(test, max_tokens=2048, style="transformers"),
            compute_metrics=score,
        )
        before = trainer.evaluate()
        trainer.train()
        after = trainer.evaluate()
        if options.out:
            trainer.save_model()
    if trainer.is_world_process_zero():
        for when, metrics, report in ("before", before, reports[0]), ("after", after, reports[1]):
            print(f"{when}: loss {metrics['eval_loss']:.3f}")
            for name, (_, details) in report.items():
                print(f"  {name}: {details}")


if __name__ == "__main__":
    main()
