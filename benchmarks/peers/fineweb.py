"""datatrove's FineWeb filter: python -m benchmarks.peers.fineweb PAGES.json

Prints, as JSON, whether it keeps each page.
"""

import json
import sys
from pathlib import Path

from datatrove.data import Document
from datatrove.pipeline.filters import FineWebQualityFilter

if __name__ == "__main__":
    rule, pages = FineWebQualityFilter(), json.loads(Path(sys.argv[1]).read_text())
    print(json.dumps([rule.filter(Document(page, "")) is True for page in pages]))
