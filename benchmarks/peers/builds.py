"""The peers' ways from raw text to stored ids: python -m benchmarks.peers.builds NAME ARGUMENT...

Each works in the current folder, on all cores.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

CORES = len(os.sched_getaffinity(0))


def sentencepiece_and_fairseq(text: str, vocab_size: str) -> None:
    import sentencepiece as spm

    times = [time.perf_counter()]
    spm.SentencePieceTrainer.train(
        input=text,
        model_prefix="m",
        model_type="bpe",
        vocab_size=int(vocab_size),
        num_threads=CORES,
        # As corpusmill's defaults, so that text survives a round trip.
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        minloglevel=2,
    )
    times.append(time.perf_counter())
    model = spm.SentencePieceProcessor("m.model", num_threads=CORES)
    with Path(text).open(newline="\n") as source, Path("train.en").open("w") as target:
        while rows := source.readlines(2**22):
            pieces = model.encode([row.strip() for row in rows], out_type=str)
            target.writelines(" ".join(row) + "\n" for row in pieces)
    times.append(time.perf_counter())
    # The model's own vocabulary as the dictionary saves fairseq a pass.
    entries = [model.id_to_piece(id) for id in range(3, len(model))]
    Path("dict.txt").write_text("".join(f"{piece} 1\n" for piece in entries))
    options = ["--only-source", "-s", "en", "--trainpref", "train", "--srcdict", "dict.txt"]
    command = Path(sys.executable).with_name("fairseq-preprocess")
    # It waits for its other workers before it starts on the first share, so that should be small.
    subprocess.run([command, *options, "--workers", str(8 * CORES)], check=True)
    train, encode, binarize = np.diff([*times, time.perf_counter()])
    Path("phases").write_text(
        f"train {train:.0f} s, encode {encode:.0f} s, fairseq {binarize:.0f} s"
    )


def datasets_map(text: str, tokenizer_json: str) -> None:
    import datasets
    from transformers import PreTrainedTokenizerFast

    tokenizer = PreTrainedTokenizerFast(tokenizer_file=tokenizer_json)
    rows = datasets.load_dataset("text", data_files=text, split="train", cache_dir="cache")
    rows.map(
        lambda batch: tokenizer(batch["text"], return_attention_mask=False),
        batched=True,
        num_proc=CORES,  # faster than the tokenizer's own threads
        remove_columns=["text"],
        features=datasets.Features({"input_ids": datasets.List(datasets.Value("uint16"))}),
    ).save_to_disk("out")


def datatrove(folder: str, tokenizer_json: str, eos: str) -> None:
    """A task for each core, without the shuffling that it does by default."""
    os.environ["TOKENIZERS_PARALLELISM"] = "false"  # its threads would only compete with the tasks
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.tokens import DocumentTokenizer

    writer = DocumentTokenizer(
        "out", tokenizer_json, eos_token=eos, shuffle_documents=False, batch_size=1000
    )
    steps = [JsonlReader(folder, add_file_path=False), writer]
    LocalPipelineExecutor(steps, tasks=CORES, logging_dir="logs", start_method="fork").run()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
