"""Real text on which the cleaning rules are measured, and copies of it that we spoil."""

import gzip
import random
from collections.abc import Callable
from itertools import groupby
from pathlib import Path

import numpy as np
from tokenizers import ByteLevelBPETokenizer

NTREX = "eng", "amh", "arb", "deu", "hin", "jpn", "rus", "tha", "zho-CN"
MORE_NTREX = (
    "bod",
    "bos",
    "glg",
    "msa",
)  # a script of syllables, and languages with close neighbours
PARACRAWL = "de", "es", "bg"


def lines(path: Path) -> list[str]:
    raw = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return [line.strip() for line in raw.decode("utf-8-sig").removesuffix("\n").split("\n")]


def web_pages(data: Path) -> list[str]:
    """The 1,000 OpenWebText pages, decoded with the vocabulary that came with them."""
    folder = data / "megatron"
    prefix = folder / "meg-gpt2-openwebtext_text_document"
    sizes = np.fromfile(f"{prefix}.idx", "<i4", 1000, offset=34)
    rows = np.split(np.fromfile(f"{prefix}.bin", "<u2"), sizes.cumsum()[:-1])
    files = (str(folder / f"gpt2-tiny-{name}") for name in ("vocab.json", "merges.txt"))
    pages = ByteLevelBPETokenizer(*files).decode_batch([row.tolist() for row in rows])
    return [page.removesuffix("<|endoftext|>") for page in pages]


def ntrex(data: Path, lang: str) -> list[str]:
    """From the folder `ntrex` in `data`, or else in `more-data` beside it."""
    name = f"ntrex/newstest2019-{'src' if lang == 'eng' else 'ref'}.{lang}.txt"
    return lines(data / name if (data / name).exists() else data.parent / "more-data" / name)


def articles(data: Path, lang: str) -> list[str]:
    """NTREX's 123 news articles, with a sentence on each line."""
    rows = zip(lines(data / "ntrex/DOCUMENT_IDS.tsv"), ntrex(data, lang), strict=True)
    return ["\n".join(text for _, text in own) for _, own in groupby(rows, lambda row: row[0])]


def paracrawl(data: Path, lang: str) -> tuple[list[str], list[str], np.ndarray, np.ndarray]:
    """Sources, targets, Bicleaner's scores and people's labels."""
    rows = (line.split("\t") for line in lines(data / f"paracrawl-v3/sorted.en-{lang}"))
    sources, targets, scores, labels = zip(*((x[2], x[3], x[6], x[7]) for x in rows), strict=True)
    return list(sources), list(targets), np.array(scores, float), np.array(labels)


def shifted(targets: list[str], share: float = 0.2, seed: int = 0) -> tuple[list[str], np.ndarray]:
    """Give that share of the rows, chosen at random, the next line's target; and which they are."""
    moved = np.random.default_rng(seed).random(len(targets)) < share
    after = (np.arange(len(targets)) + moved) % len(targets)
    return [targets[row] for row in after], moved


def caught(bad: np.ndarray, good: np.ndarray, cost: float) -> float:
    """The share of `bad` scores under the highest threshold that drops at most `cost` of `good`."""
    bad, good = (np.nan_to_num(scores, nan=-np.inf) for scores in (bad, good))
    return float(np.mean(bad < np.sort(good)[int(cost * len(good))]))


def spoiled(pages: list[str], seed: int = 0) -> list[str]:
    """A copy of each page, spoiled in one of ten ways, from hardly at all to badly."""
    rng = random.Random(seed)

    def some(parts: list[str], share: float, change: Callable[[str], str]) -> list[str]:
        return [change(part) if rng.random() < share else part for part in parts]

    def spoil(way: int, page: str, amount: float) -> str:
        words, rows = page.split(" "), [row for row in page.split("\n") if row]
        start = rng.randrange(len(words))
        phrase = " ".join(words[start : start + rng.randint(2, 12)])
        match way:
            case 0:  # a line of spam, up to 200 times
                return page + f"\n{phrase}" * round(200**amount)
            case 1:  # a phrase, again and again within the text
                return " ".join(some(words, amount / 10, lambda word: f"{word} {phrase}"))
            case 2:
                return "\n\n".join(some(rows, amount, lambda row: f"{row}\n\n{row}"))
            case 3:
                return "\n".join(some(rows, 0.75 + amount / 4, lambda row: f"• {row}"))
            case 4:
                return "\n".join(some(rows, amount, lambda row: f"{row[:150]}..."))
            case 5:
                return " ".join(some(words, amount / 3, lambda word: f"#{word}"))
            case 6:
                return " ".join(some(words, amount / 3, lambda _: str(rng.randrange(10_000))))
            case 7:
                return " ".join(words[: round(10 + 90 * amount)])
            case 8:  # spaces lost
                return "".join(some(words, 1 - amount, lambda word: f"{word} "))
            case _:  # keywords with no grammar
                return " ".join(word for word in words if len(word) > 2 + 4 * amount)

    return [spoil(number % 10, page, rng.random()) for number, page in enumerate(pages)]
