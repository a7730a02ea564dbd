"""Arrow's own reader on one thread: python -m benchmarks.peers.arrow_records FILE

It reads a .csv or a .jsonl file, and neither numbers its lines nor cleans its text. Prints, as
JSON, the CPU seconds and a digest of the column `text`.
"""

import hashlib
import json
import sys
import time

import pyarrow.csv
import pyarrow.json


def main(path: str) -> None:
    start = time.process_time()
    if path.endswith(".csv"):
        table = pyarrow.csv.read_csv(path, pyarrow.csv.ReadOptions(use_threads=False))
    else:
        table = pyarrow.json.read_json(path, pyarrow.json.ReadOptions(use_threads=False))
    seconds = time.process_time() - start
    digest = hashlib.sha256("".join(f"{row}\0" for row in table["text"].to_pylist()).encode())
    print(json.dumps({"seconds": seconds, "texts": digest.hexdigest()}))


if __name__ == "__main__":
    main(sys.argv[1])
