"""The `language` rule of the checkout on the path: python benchmarks/judge_language.py TEXTS

The file maps languages to texts. Prints, as JSON, the rows that fail, the CPU seconds that the
imports and the model take, and those of judging.
"""

import json
import sys
import time
from pathlib import Path

import pyarrow as pa

if __name__ == "__main__":
    by_lang = json.loads(Path(sys.argv[1]).read_text())
    columns = {lang: pa.array(texts, pa.large_string()) for lang, texts in by_lang.items()}
    start = time.process_time()
    from corpusmill.cleaning.language import wrong_language

    for lang, texts in columns.items():
        wrong_language([lang], [texts[:1]])
    loaded = time.process_time()
    failed = [wrong_language([lang], [texts]) for lang, texts in columns.items()]
    seconds = time.process_time() - loaded
    rows = [mask.nonzero()[0].tolist() for mask in failed]
    print(json.dumps({"rows": rows, "loading": loaded - start, "seconds": seconds}))
