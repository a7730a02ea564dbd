"""datatrove's edits of text, and ftfy: python -m benchmarks.peers.edits PAGES.json

Prints, as JSON and for each, the texts that it makes and its MB per CPU second. The slow ones take
the first tenth of the pages.
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from datatrove.data import Document
from datatrove.pipeline.filters import C4QualityFilter
from datatrove.pipeline.formatters import FTFYFormatter, PIIFormatter

ON_LINES = {"min_num_sentences": -1, "filter_lorem_ipsum": False, "filter_curly_bracket": False}


def filtered(rule: C4QualityFilter, text: str) -> str:
    document = Document(text, "")
    return document.text if rule.filter(document) is True else ""


def timed(edit: Callable[[str], str], pages: list[str]) -> dict[str, object]:
    edit(pages[0])
    start = time.process_time()
    texts = list(map(edit, pages))
    seconds = time.process_time() - start
    return {"texts": texts, "rate": sum(len(page.encode()) for page in pages) / 1e6 / seconds}


if __name__ == "__main__":
    pages = json.loads(Path(sys.argv[1]).read_text())
    few = pages[: len(pages) // 10 + 1]
    pii = PIIFormatter(email_replacement="email@example.com", ip_replacement="192.0.2.1")
    ftfy = FTFYFormatter(remove_terminal_escapes=False, remove_control_chars=False)
    results = {
        "c4_lines": timed(partial(filtered, C4QualityFilter(**ON_LINES)), pages),
        "c4": timed(partial(filtered, C4QualityFilter()), few),
        "pii": timed(pii.format, pages),
        "ftfy": timed(ftfy.format, few),
    }
    print(json.dumps(results))
