"""One epoch in a new process: python -m benchmarks.segment_epoch REF LOADER OPTIONS_JSON [STEPS]"""

import json
import resource
import sys
import time
from itertools import islice

import loaders
from benchmarks.disk import bytes_read


def main(reference: str, name: str, options: str, steps: str = "") -> None:
    kind, first, tokens, places = getattr(loaders, name), None, 0, 0
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    start, before = time.perf_counter(), bytes_read()
    loader = kind(loaders.load(reference)["train"], **json.loads(options))
    for batch in islice(loader, int(steps) if steps else None):
        first = first or (time.perf_counter() - start, bytes_read() - before)
        size = batch["input_ids"].numel()
        places += size
        tokens += int(batch["attention_mask"].numpy().sum()) if "attention_mask" in batch else size
    print(json.dumps([tokens, time.perf_counter() - start, bytes_read() - before, *first, places]))


if __name__ == "__main__":
    main(*sys.argv[1:])
