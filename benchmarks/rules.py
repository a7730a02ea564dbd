"""Cleaning rules

A rate is per CPU second of the rule alone, after its imports. Medians, with the sides taking turns.
"Caught for 5%" is the share of bad pairs below the highest threshold that drops at most 5% of the
good ones. Each corpus is scored by a model learnt from itself, bad pairs included. ParaCrawl's
labels are its human evaluators'; "shifted" gives a random fifth of the rows the next line's target.
"""

import json
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import py3langid
import pyarrow as pa

from benchmarks import rule_inputs
from benchmarks.options import Options
from benchmarks.results import Result, report
from benchmarks.rule_inputs import MORE_NTREX, NTREX, PARACRAWL, caught, lines, ntrex
from benchmarks.timing import medians, run_peer
from corpusmill.cleaning.alignment import learn
from corpusmill.cleaning.language import excerpts, wrong_language
from corpusmill.rules.base import RowTexts, TextRule
from corpusmill.rules.char_ratio import MaxCharRatio
from corpusmill.rules.quality import Quality, poor_quality
from corpusmill.rules.same_numbers import SameNumbers


def column(texts: list[str]) -> pa.Array:
    return pa.array(texts, pa.large_string())


def cpu(function: Callable[..., object], *arguments: object) -> float:
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def share(work: str, value: float, least: float | None = None, note: str = "") -> Result:
    target = least and f"target {least:.0%}, {'met' if value >= least else '**missed**'}"
    return Result(work, "%", 100 * value, note="; ".join(filter(None, (target, note))))


def scores(sources: list[str], targets: list[str]) -> np.ndarray:
    sides = column(sources), column(targets)
    return learn(*sides).score(*sides)


def misaligned(data: Path) -> Iterator[Result]:
    pooled, work = [], "alignment: ParaCrawl's misaligned pairs caught for 5% of its valid ones"
    for lang in PARACRAWL:
        sources, targets, bicleaner, labels = rule_inputs.paracrawl(data, lang)
        pooled.append((own := scores(sources, targets), labels))
        ours, theirs = (caught(x[labels == "A"], x[labels == "V"], 0.05) for x in (own, bicleaner))
        note = f"{'ahead of' if ours > theirs else '**behind**'} Bicleaner's column, {theirs:.1%}"
        yield share(f"{work}, {lang}", ours, note=f"{note}; {sum(labels == 'A')} pairs")
    own, labels = map(np.concatenate, zip(*pooled, strict=True))
    yield share(f"{work}, one threshold", caught(own[labels == "A"], own[labels == "V"], 0.05), 0.3)


def shifted(name: str, sides: list[list[str]], cost: float, least: float | None = None) -> Result:
    targets, moved = rule_inputs.shifted(sides[1])
    own = scores(sides[0], targets)
    work = f"alignment: shifted pairs caught for {cost:.0%}, {name}"
    return share(work, caught(own[moved], own[~moved], cost), least)


def alignment_rate(options: Options, name: str, texts: list[list[str]]) -> Result:
    sides = list(map(column, texts))
    model = learn(*sides)
    times = medians(options.repeats, partial(cpu, model.score, *sides), partial(cpu, learn, *sides))
    scoring, learning = (len(texts[0]) / own for own in times)
    note = f"target 20,000, {'met' if scoring >= 20_000 else '**missed**'}; "
    note += f"learning, from a bounded sample, {learning:,.0f}; "
    note += f"both, where the sample is the whole corpus, {len(texts[0]) / sum(times):,.0f}"
    return Result(f"alignment: scoring {name}", "pairs/s", scoring, note=note)


def alignment(options: Options) -> Iterator[Result]:
    data = options.data
    multi30k = [lines(data / f"multi30k/train.{lang}.gz") for lang in ("en", "de")]
    wmt = [lines(data / f"wmt-opennmt/{side}-train.txt") for side in ("src", "tgt")]
    yield from misaligned(data)
    yield shifted("Multi30k", multi30k, 0.02, 0.98)
    yield shifted("WMT", wmt, 0.05, 0.85)
    for lang in NTREX[1:]:
        yield shifted(f"NTREX {lang}", [ntrex(data, "eng"), ntrex(data, lang)], 0.05)
    yield alignment_rate(options, "Multi30k", multi30k)
    yield alignment_rate(options, "WMT", wmt)


def kept_by_quality(texts: pa.Array, lang: str) -> np.ndarray:
    return ~np.any(list(poor_quality(Quality(), [lang], [texts]).values()), 0)


def beside_datatrove(options: Options, name: str, pages: list[str]) -> Iterator[Result]:
    """datatrove runs once, as it takes long enough."""
    (path := options.scratch / "pages.json").write_text(json.dumps(pages))
    said, texts = json.loads(run_peer(options, "gopher", path).output), column(pages)
    ours, theirs = kept_by_quality(texts, "en"), np.array(said["reasons"]) == "kept"
    note = f"we keep {ours.sum():,} of {len(pages):,}, and it keeps {theirs.sum():,}"
    yield share(f"quality: the verdict is datatrove's, {name}", np.mean(ours == theirs), 0.95, note)
    (own,) = medians(options.repeats, partial(cpu, kept_by_quality, texts, "en"))
    mb = sum(len(page.encode()) for page in pages) / 1e6
    yield Result(f"quality: {name}", "MB/s", mb / own, "datatrove", mb / said["seconds"], 100)


def quality(options: Options) -> Iterator[Result]:
    pages = rule_inputs.web_pages(options.data)[: options.scaled(1000)]
    yield from beside_datatrove(options, "web pages", pages)
    yield from beside_datatrove(options, "spoiled web pages", rule_inputs.spoiled(pages))
    for lang in NTREX + MORE_NTREX:
        kept = kept_by_quality(column(rule_inputs.articles(options.data, lang)), lang)
        yield share(f"quality: NTREX's articles kept, {lang}", kept.mean(), 0.95)


def beside_py3langid(options: Options, name: str, by_lang: dict[str, list[str]]) -> Result:
    """The rule uses the library's model, and the library's `classify` gets the same excerpts."""
    columns = {lang: column(texts) for lang, texts in by_lang.items()}
    judged = [text for texts in columns.values() for text in excerpts(texts)]

    def judge() -> int:
        return sum(int(wrong_language([lang], [texts]).sum()) for lang, texts in columns.items())

    def classify() -> object:
        return [py3langid.classify(text) for text in judged]

    # Each side loads its model before it is timed.
    note = f"{judge():,} of {len(judged):,} dropped"
    py3langid.classify(judged[0])
    times = medians(options.repeats, partial(cpu, judge), partial(cpu, classify))
    ours, theirs = (len(judged) / seconds for seconds in times)
    return Result(f"language: {name}", "texts/s", ours, "py3langid", theirs, note=note)


def language_verdicts(data: Path) -> Iterator[Result]:
    """Bosnian stands in for Serbian in Latin letters, and the others for a variety's mixed text."""
    stand_ins = ("bos", "sr"), ("msa", "id"), ("zho-CN", "yue"), ("arb", "arz")
    for lang, stated in (*((x, x) for x in NTREX + MORE_NTREX), *stand_ins):
        failed = wrong_language([stated], [column(ntrex(data, lang))])
        yield share(
            f"language: NTREX's sentences kept, {lang} as {stated}", 1 - failed.mean(), 0.97
        )
    judged = {}
    for lang in PARACRAWL:
        sources, targets, _, labels = rule_inputs.paracrawl(data, lang)
        judged[lang] = wrong_language(["en", lang], [column(sources), column(targets)]), labels
    pooled = list(map(np.concatenate, zip(*judged.values(), strict=True)))
    for name, (failed, labels) in (("all three", pooled), *judged.items()):
        for label, work in ("L", "wrong-language pairs caught"), ("V", "valid pairs lost"):
            dropped = failed[labels == label]
            note = f"{dropped.sum():,} of {len(dropped):,}"
            yield share(f"language: ParaCrawl's {work}, {name}", dropped.mean(), note=note)


def language(options: Options) -> Iterator[Result]:
    data, crawled = options.data, {"en": list[str]()}
    yield from language_verdicts(data)
    for lang in PARACRAWL:
        sources, crawled[lang], _, _ = rule_inputs.paracrawl(data, lang)
        crawled["en"] += sources
    yield beside_py3langid(options, "ParaCrawl's sentences", crawled)
    yield beside_py3langid(options, "NTREX's sentences", {x: ntrex(data, x) for x in NTREX})
    yield beside_py3langid(options, "web pages", {"en": rule_inputs.web_pages(data)})


def pair_rules(options: Options) -> Iterator[Result]:
    parts = (rule_inputs.paracrawl(options.data, lang) for lang in PARACRAWL)
    sources, targets, _, labels = map(np.concatenate, zip(*parts, strict=True))

    def fails(rule: TextRule, *sides: list[str]) -> np.ndarray:
        rows = RowTexts(list(map(column, sides)), ("", ""), ("source", "target"))
        return next(iter(rule.judge(rows).values()))

    for rule in *(MaxCharRatio(setting=x) for x in (1.5, 2)), SameNumbers(setting=True):
        name, failed = f"{rule.key}: {rule.setting}", fails(rule, list(sources), list(targets))
        for label, work in ("A", "misaligned pairs caught"), ("V", "valid pairs lost"):
            dropped = failed[labels == label]
            note = f"{dropped.sum():,} of {len(dropped):,}"
            yield share(f"{name}: ParaCrawl's {work}", dropped.mean(), note=note)
        for lang in NTREX[1:] + MORE_NTREX:
            failed = fails(rule, ntrex(options.data, "eng"), ntrex(options.data, lang))
            yield share(f"{name}: NTREX's pairs kept, {lang}", 1 - failed.mean())


def measure(options: Options) -> Iterator[Result]:
    for rule in alignment, pair_rules, quality, language:
        yield from rule(options)


if __name__ == "__main__":
    report("rules", __doc__, measure)
