"""datatrove's reader of WARC files: python -m benchmarks.peers.wet FILE

Prints, as JSON, the CPU seconds after its imports, and a digest of the stripped texts.
"""

import hashlib
import json
import sys
import time
from pathlib import Path

from datatrove.pipeline.readers import WarcReader

if __name__ == "__main__":
    path = Path(sys.argv[1])
    reader = WarcReader(str(path.parent))
    next(reader.read_file(path.name))
    start = time.process_time()
    texts = [document.text for document in reader.read_file(path.name)]
    seconds = time.process_time() - start
    digest = hashlib.sha256("".join(f"{text.strip()}\0" for text in texts).encode())
    print(json.dumps({"seconds": seconds, "texts": digest.hexdigest()}))
