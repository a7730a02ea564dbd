"""Make a corpus of any size from a folder of real text, with new words arriving as they really do.

Rows are runs of real words from random places, so hardly two are equal. Where the real text has a
word that it uses only once, the corpus has a coined one: the head of one real word and the tail of
another. They arrive at the rate of Heaps' law, fitted to the real text.
"""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

RUN_WORDS = 12
CHUNK_ROWS = 50_000


def paragraphs(folder: Path) -> list[str]:
    texts = (path.read_text("utf-8-sig") for path in sorted(folder.glob("*.txt")))
    rows = (" ".join(part.split()) for text in texts for part in re.split(r"\n\s*\n", text))
    return [row for row in rows if row]


def distinct_words(path: Path) -> int:
    seen = pa.array([], pa.string())
    with path.open(encoding="utf-8", newline="\n") as file:
        while rows := file.readlines(2**26):
            words = pc.split_pattern(pc.utf8_rtrim(pa.array(rows), "\r\n"), " ").values
            seen = pc.unique(pa.concat_arrays([seen, pc.unique(words)]))
    return len(seen)


def generate(folder: Path, path: Path, size: int, new_share: float) -> None:
    """Write `size` bytes. A further `new_share` of the running words are coined on the spot."""
    rng = np.random.default_rng(0)
    real = paragraphs(folder)
    rows = pc.split_pattern(pa.array([real[i] for i in rng.permutation(len(real))]), " ")
    coded = rows.values.dictionary_encode()
    text, words = coded.indices.to_numpy(), coded.dictionary
    row_words = np.diff(rows.offsets.to_numpy())
    once = np.bincount(text) == 1
    # Distinct words grow as (running words)^exponent. Codes are numbered by first use.
    exponent = np.log2(len(words) / (text[: len(text) // 2].max() + 1))
    growth = size / sum(len(row.encode()) + 1 for row in real)
    lexicon = pa.concat_arrays([words, _coined(words, int(len(words) * growth**exponent), rng)])
    rare = np.concatenate([np.flatnonzero(once), np.arange(len(words), len(lexicon))])
    written = running = arrived = 0
    with path.open("wb") as file:
        while written < size:
            lengths = rng.choice(row_words, CHUNK_ROWS)
            starts = rng.integers(len(text) - RUN_WORDS, size=lengths.sum() // RUN_WORDS + 1)
            codes = text[starts[:, None] + np.arange(RUN_WORDS)].ravel()[: lengths.sum()]
            running += len(codes)
            slots = rng.permutation(np.flatnonzero(once[codes]))
            due = int(len(words) * (running / len(text)) ** exponent) - int((~once).sum())
            new = np.arange(
                arrived, np.clip(due, arrived + 1, min(arrived + len(slots), len(rare)))
            )
            arrived += len(new)
            codes[slots] = rare[np.r_[new, rng.integers(arrived, size=len(slots) - len(new))]]
            chosen = lexicon.take(codes)
            if new_share:
                is_new = rng.random(len(codes)) < new_share
                chosen = pc.replace_with_mask(chosen, is_new, _coined(words, is_new.sum(), rng))
            lists = pa.ListArray.from_arrays(np.r_[0, np.cumsum(lengths)], chosen)
            chunk = ("\n".join(pc.binary_join(lists, " ").to_pylist()) + "\n").encode()
            written += file.write(chunk[: chunk.find(b"\n", size - written) + 1 or None])


def _coined(words: pa.Array, count: int, rng: np.random.Generator) -> pa.Array:
    long = [word for word in words.to_pylist() if len(word) > 5]
    heads, tails = rng.integers(len(long), size=(2, count)).tolist()
    return pa.array(
        long[head][: len(long[head]) // 2 + 1] + long[tail][len(long[tail]) // 2 :]
        for head, tail in zip(heads, tails, strict=True)
    )


def generated(folder: Path, scratch: Path, megabytes: int, new_share: float = 0) -> Path:
    """Made once for each scratch folder."""
    path = scratch / f"generated-{megabytes}-{1000 * new_share:.0f}.txt"
    if not path.exists():
        generate(folder, path.with_suffix(".part"), megabytes * 10**6, new_share)
        path.with_suffix(".part").rename(path)
    return path
