"""datatrove's two Gopher filters: python -m benchmarks.peers.gopher PAGES.json

Prints, as JSON, each page's reason or "kept", and the CPU seconds after spaCy has been loaded.
"""

import json
import sys
import time
from pathlib import Path

from datatrove.data import Document
from datatrove.pipeline.filters import GopherQualityFilter, GopherRepetitionFilter

FILTERS = GopherQualityFilter(), GopherRepetitionFilter()


def verdict(text: str) -> str:
    for rule in FILTERS:
        if (result := rule.filter(Document(text, ""))) is not True:
            return result[1]
    return "kept"


if __name__ == "__main__":
    pages = json.loads(Path(sys.argv[1]).read_text())
    verdict(pages[0])
    start = time.process_time()
    reasons = list(map(verdict, pages))
    print(json.dumps({"reasons": reasons, "seconds": time.process_time() - start}))
