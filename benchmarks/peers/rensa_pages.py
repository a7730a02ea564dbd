"""rensa's MinHash and LSH on runs of five words: python -m benchmarks.peers.rensa_pages FILE

The file has a page on each line. Shingles are hashed by a compiled kernel, with no Python for each
word. It ignores case only in ASCII, and compares no signatures. Prints, as JSON, the number of
pages that have a copy, and the CPU seconds from the text in memory to that number.
"""

import json
import sys
import time
from typing import Any

import numba
import numpy as np
from rensa import RMinHash, RMinHashLSH

WORDS, HASHES, BANDS = 5, 128, 16


@numba.njit("UniTuple(u8[::1], 2)(u1[::1], u1[::1])")
def shingles(text: Any, letters: Any) -> tuple[Any, Any]:
    """Return the hash of each run of words, and where each page's hashes start."""
    hashes, starts = np.empty(len(text) // 2, np.uint64), np.zeros(len(text) // 2, np.uint64)
    count = pages = words = 0
    word = run = np.uint64(0)
    for byte in text:
        if letters[byte]:
            word = (word ^ letters[byte]) * np.uint64(0x100000001B3)
            continue
        if word:
            # A word is shifted out of the run's 64 bits after five more.
            run = (run << np.uint64(13)) + word * np.uint64(0x9E3779B97F4A7C15)
            word, words = np.uint64(0), words + 1
            if words >= WORDS:
                hashes[count] = run
                count += 1
        if byte == 10:
            pages, words = pages + 1, 0
            starts[pages] = count
    return hashes[:count], starts[: pages + 1]


if __name__ == "__main__":
    lower = bytes(range(256)).lower()
    letters = np.array([x if x > 127 or chr(x).isalnum() else 0 for x in lower], np.uint8)
    text = np.fromfile(sys.argv[1], np.uint8)
    start = time.process_time()
    signatures = RMinHash.digest_matrix_from_flat_token_hashes(*shingles(text, letters), HASHES, 0)
    flags = RMinHashLSH(0.8, HASHES, BANDS).query_duplicate_flags_matrix_one_shot(signatures)
    print(json.dumps({"alike": sum(flags), "seconds": time.process_time() - start}))
