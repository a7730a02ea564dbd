"""Time a reader in this process: python -m benchmarks.read_rows FORMAT FILE"""

import hashlib
import json
import sys
import time
from pathlib import Path

from pydantic import TypeAdapter

from corpusmill.config.corpora import Corpus
from corpusmill.readers import read


def main() -> None:
    format, file = sys.argv[1:]
    keys = {"lang": "en"} if format == "warc" else {"columns": {"en": "text"}}
    config = {"format": format, **keys, "splits": {"train": file}}
    arguments = TypeAdapter(Corpus).validate_python(config), {"data": Path(file)}, ["en"]
    next(read(*arguments))  # for the reader's imports
    start = time.process_time()
    blocks = list(read(*arguments))
    seconds = time.process_time() - start
    texts = hashlib.sha256()
    for block in blocks:
        texts.update("".join(f"{row}\0" for row in block.texts[0].to_pylist()).encode())
    print(json.dumps({"seconds": seconds, "texts": texts.hexdigest()}))


if __name__ == "__main__":
    main()
