"""Transforms

Rates are stored tokens per CPU second of one process, over whole epochs of 4,096 tokens a batch.
Ours include planning and padding. SentencePiece only samples, from text, on one thread, and makes
no batch. The collators are those of peers/collators.py, and get rows that are already in batches.
Medians, with the sides taking turns. Rows with workers are by the wall clock, in a loop that
does nothing but take batches.
"""

import json
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import sentencepiece
import torch

import loaders
from benchmarks.options import Options
from benchmarks.peers import collators, epochs
from benchmarks.project import BUILD
from benchmarks.results import Result, report
from benchmarks.timing import medians, run
from loaders import transforms
from loaders.text.engines import SENTENCEPIECE

MAX_TOKENS, MAX_LEN = 4096, 512
RATE = "million tokens/s"
SENTINELS = [f"<extra_id_{number}>" for number in range(100)]
FIM = ["<fim_prefix>", "<fim_middle>", "<fim_suffix>"]
SIDES = "source", "target"
DROPOUT = transforms.SubwordDropout(0.1, alpha=0.2)
NOISE = transforms.Casing(upper=0.07, title=0.05), transforms.Typos(0.05), DROPOUT


def build(options: Options) -> Path:
    """Return the store. A second run finds its work done."""
    bpe = {"type": "sentencepiece", "model": "bpe", "vocab_size": min(8000, options.vocab_size)}
    corpora = {
        "multi30k": ("multi30k/train", {"format": "parallel", "langs": ["de", "en"]}),
        "leipzig": ("leipzig", {"format": "leipzig", "lang": "de"}),
        "books": ("books", {"format": "documents", "lang": "en"}),
    }
    pairs = {"corpora": ["multi30k"], "pairs": [["de", "en"]]}
    text = {"tokenizer": bpe, "symbols": SENTINELS + FIM, "special_ids": {"mask": 4}}
    config = {
        "corpora": {
            name: {**keys, "splits": {"train": str(options.data / path)}}
            for name, (path, keys) in corpora.items()
        },
        "datasets": {
            "bpe": pairs | {"tokenizer": bpe},
            "unigram": pairs | {"tokenizer": bpe | {"model": "unigram"}},
            "leipzig": text | {"corpora": ["leipzig"], "lang": "de"},
            "books": text | {"corpora": ["books"], "lang": "en"},
        },
    }
    (folder := options.scratch / "transforms").mkdir(exist_ok=True)
    (folder / "config.yaml").write_text(json.dumps(config))
    run(BUILD, folder)
    return folder / "store"


def tokens_in(split: loaders.Split) -> int:
    return sum(len(row[side]) for row in split for side in split.columns)


def cpu_seconds(epoch: Callable[[], Iterable[object]]) -> float:
    start = time.process_time()
    for _ in epoch():
        pass
    return time.process_time() - start


def our_epoch(view: loaders.Split, **options: int) -> Callable[[], float]:
    loader = loaders.PairLoader(view, max_tokens=MAX_TOKENS, **options)
    return partial(cpu_seconds, lambda: loader)


def dropout(split: loaders.Split, model: str, repeats: int) -> Iterator[Result]:
    path = split.tokenizers["source"].path / SENTENCEPIECE
    library = sentencepiece.SentencePieceProcessor(model_file=str(path), num_threads=1)
    frame, alpha = split.to_pandas(), DROPOUT.probability if model == "BPE" else DROPOUT.alpha
    texts = [text for side in SIDES for text in frame[f"{side}_text"]]
    sample = partial(library.encode, texts, enable_sampling=True, alpha=alpha, nbest_size=-1)
    view, tokens = split.transform(DROPOUT), tokens_in(split)
    ours, theirs = medians(repeats, our_epoch(view), partial(cpu_seconds, sample))
    work = f"SubwordDropout, Multi30k, {model}"
    yield Result(work, RATE, tokens / ours / 1e6, "SentencePiece", tokens / theirs / 1e6, 0.7)

    batches = list(loaders.PairLoader(view, max_tokens=MAX_TOKENS, with_index=True))
    lengths = {side: torch.cat([batch[f"{side}_len"] for batch in batches]) for side in SIDES}
    real = sum(int(lengths[side].sum()) for side in SIDES)
    cells = sum(batch[side].numel() for batch in batches for side in SIDES)
    # A draw decodes as the stored row does, so it is taken for plain if it is as long.
    stored = frame.iloc[torch.cat([batch["index"] for batch in batches]).numpy()]
    is_plain = np.all([lengths[x].numpy() - 1 == stored[f"{x}_len"] for x in SIDES], 0)
    share = (real - len(texts)) / sum(map(len, sample()))
    yield Result(f"{work}: rows left plain", "%", 100 * is_plain.mean(), note="target: under 2")
    yield Result(f"{work}: padding", "%", 100 - 100 * real / cells, note="target: under 20")
    yield Result(f"{work}: length, of the library's", "%", 100 * share, note="target: 97 to 103")


def denoising(split: loaders.Split, corpus: str, repeats: int) -> Iterator[Result]:
    tokenizer, tokens = split.tokenizers["text"], tokens_in(split)
    assert tokenizer.mask_id is not None and tokenizer.bos_id is not None
    sentinels = np.array(list(map(tokenizer.dictionary.index, SENTINELS)))
    special = tokenizer.pad_id, tokenizer.bos_id, tokenizer.eos_id
    # The longest text whose source fits, with its EOS.
    for step, noise, longest in (
        (transforms.SpanCorruption(), collators.span_corruption(sentinels), 568),
        (transforms.TextInfilling(), collators.text_infilling(tokenizer.mask_id), MAX_LEN - 1),
    ):
        texts = (row["text"].numpy() for row in split)
        rows = [ids[at : at + longest] for ids in texts for at in range(0, len(ids), longest)]
        numbers = epochs.budget_batches(np.array(list(map(len, rows))) + 1, MAX_TOKENS)
        batches = [[rows[number] for number in batch] for batch in numbers]
        collating = partial(cpu_seconds, partial(collators.collated, batches, noise, *special))
        drawing = our_epoch(split.transform(step), max_len=MAX_LEN)
        ours, theirs = medians(repeats, drawing, collating)
        work, peer = f"{type(step).__name__}, {corpus}", "a collator that noises each row"
        yield Result(work, RATE, tokens / ours / 1e6, peer, tokens / theirs / 1e6, 10)


def with_workers(
    work: str, view: loaders.Split, make: Callable[..., Iterable[object]]
) -> Iterator[Result]:
    """A mix has epochs of any length, so that starting the workers is not what is measured."""

    def rates(workers: int) -> list[float]:
        """Return the batches in a second by the clock, and in a CPU second of this process."""
        mix = loaders.Mix({"all": view}, tokens=10**12)
        loader = make(mix, num_workers=workers)
        batches, clocks = iter(loader), (time.perf_counter, time.process_time)
        for seconds in 1, 4:  # the first round is not counted
            count, starts = 0, [clock() for clock in clocks]
            while time.perf_counter() < starts[0] + seconds:
                count += sum(1 for _ in islice(batches, 20))
        return [count / (clock() - start) for clock, start in zip(clocks, starts, strict=True)]

    (alone, alone_cpu), (helped, helped_cpu) = rates(0), rates(2)
    yield Result(f"{work}, 2 workers", "batches/s", helped, "no workers", alone, 1)
    yield Result(f"{work}: by the loop's own CPU", "batches/s", helped_cpu, "no workers", alone_cpu)


def measure(options: Options) -> Iterator[Result]:
    torch.set_num_threads(1)
    store = build(options)
    names = "bpe", "unigram", "leipzig", "books"
    bpe, unigram, leipzig, books = (loaders.load(store / name)["train"] for name in names)
    yield from dropout(bpe, "BPE", options.repeats)
    yield from dropout(unigram, "unigram", options.repeats)
    (seconds,) = medians(options.repeats, our_epoch(bpe.transform(*NOISE)))
    yield Result("Casing, Typos and SubwordDropout, Multi30k", RATE, tokens_in(bpe) / seconds / 1e6)
    yield from denoising(leipzig, "Leipzig's sentences", options.repeats)
    yield from denoising(books, "books", options.repeats)
    paired = partial(loaders.PairLoader, max_tokens=MAX_TOKENS)
    yield from with_workers("SubwordDropout", bpe.transform(DROPOUT), paired)
    yield from with_workers("Casing, Typos and SubwordDropout", bpe.transform(*NOISE), paired)
    for step in transforms.SpanCorruption(), transforms.TextInfilling():
        work = f"{type(step).__name__}, books"
        yield from with_workers(work, books.transform(step), partial(paired, max_len=MAX_LEN))
    packed = partial(loaders.PackedLoader, batch_size=MAX_TOKENS // MAX_LEN, seq_len=MAX_LEN)
    yield from with_workers(
        "FillInMiddle, books", books.transform(transforms.FillInMiddle()), packed
    )


if __name__ == "__main__":
    report("transforms", __doc__, measure)
