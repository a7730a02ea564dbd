"""What TRL's SFTTrainer does before its first step: python -m benchmarks.peers.trl_chats FILE MODEL

It works on all cores, and saves the ids. It prints its seconds, without its imports.
"""

import os
import sys
import time

import datasets
import numpy as np
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast
from trl import SFTConfig, SFTTrainer

if __name__ == "__main__":
    tokenizer = PreTrainedTokenizerFast.from_pretrained(sys.argv[2])
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), num_attention_heads=2, **sizes))
    cores = len(os.sched_getaffinity(0))
    config = SFTConfig("out", use_cpu=True, bf16=False, max_length=None, dataset_num_proc=cores)
    start = time.perf_counter()
    rows = datasets.load_dataset("json", data_files=sys.argv[1], split="train", cache_dir="cache")
    trainer = SFTTrainer(model, config, train_dataset=rows, processing_class=tokenizer)
    print(time.perf_counter() - start)
    ids = trainer.train_dataset.with_format("arrow")[:]["input_ids"]
    np.save("ids.npy", ids.combine_chunks().flatten().to_numpy())
