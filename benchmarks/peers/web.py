"""The steps of `init --for web` in datatrove: python -m benchmarks.peers.web FOLDER TOKENIZER.json

They run in one process, with the pages in memory between its stages. Prints, as JSON, how many
pages stay, and the CPU seconds after spaCy has been loaded.
"""

import json
import os
import sys
import time

from datatrove.data import Document
from datatrove.pipeline import dedup, filters, formatters
from datatrove.pipeline.dedup.minhash import MinhashConfig
from datatrove.pipeline.readers import WarcReader
from datatrove.pipeline.tokens import DocumentTokenizer

from benchmarks.peers.edits import ON_LINES


def text_of(document: Document) -> str:
    return document.text


def without_copies(documents: list[Document]) -> list[Document]:
    config = dedup.ExactDedupConfig(text_of)
    dedup.ExactDedupSignature("hashes", config).run(iter(documents))
    dedup.ExactFindDedups("hashes", "copies", config).run(None)
    return list(dedup.ExactDedupFilter("copies", config).run(iter(documents)))


def without_near_copies(documents: list[Document]) -> list[Document]:
    config = MinhashConfig()
    dedup.MinhashDedupSignature("signatures", config=config).run(iter(documents))
    buckets = dedup.MinhashDedupBuckets("signatures", "buckets", config=config)
    for rank in range(config.num_buckets):
        buckets.run(None, rank, config.num_buckets)
    dedup.MinhashDedupCluster("buckets", "removed", config=config).run(None)
    return list(dedup.MinhashDedupFilter("removed").run(iter(documents)))


if __name__ == "__main__":
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    steps = [
        formatters.FTFYFormatter(),
        filters.C4QualityFilter(filter_no_terminal_punct=False, **ON_LINES),
        formatters.PIIFormatter(),
        filters.GopherQualityFilter(),
        filters.GopherRepetitionFilter(),
        filters.FineWebQualityFilter(),
    ]
    writer = DocumentTokenizer(
        "out", sys.argv[2], eos_token="<|endoftext|>", shuffle_documents=False
    )
    filters.GopherQualityFilter().filter(Document("This loads spaCy.", ""))
    start = time.process_time()
    documents = WarcReader(sys.argv[1]).run()
    for step in steps:
        documents = step.run(documents)
    kept = without_near_copies(without_copies(list(documents)))
    writer.run(iter(kept))
    print(json.dumps({"kept": len(kept), "seconds": time.process_time() - start}))
