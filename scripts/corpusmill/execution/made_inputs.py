"""Which of a build's raw files the user's own Snakemake rules make."""

import os
from collections.abc import Iterable, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from corpusmill.config.corpora import HuggingFace, Lines, Parallel
from corpusmill.config.load import Config
from corpusmill.config.tokenizers import PretrainedConfig
from corpusmill.readers import paths
from corpusmill.readers.streams import SUFFIXES


def made_inputs(config: Config, base: Path, rules: Sequence[Any]) -> list[str]:
    """As the rules spell them. Of a glob or a folder, only outputs without wildcards are known."""
    fixed = [str(out) for rule in rules for out in rule.output if not out.contains_wildcard()]
    found: dict[str, None] = {}
    for name in _named_files(config) if any(rule.output for rule in rules) else ():
        path = os.path.normpath(paths.absolute(name, base))
        found |= dict.fromkeys(output for output in fixed if _overlap(path, output))
        there = paths.spellings(path) or paths.globbed(name, base)
        wanted = [[x] for x in there] or [[path + suffix for suffix in ("", *SUFFIXES)]]
        for spellings in wanted if there or "*" not in name else ():
            both = (x for own in spellings for x in (os.path.relpath(own), own))
            if made := next((x for x in both if any(r.is_producer(x) for r in rules)), None):
                found[made] = None
    return list(found)


def _overlap(named: str, output: str) -> bool:
    """Whether the output fits the glob, lies in the folder, or is a folder that holds the name."""
    made = Path(os.path.normpath(Path(output).absolute()))
    is_inside = made.is_relative_to(named) or Path(named).is_relative_to(made)
    return is_inside or (made.match(named) if "**" not in named else fnmatch(str(made), named))


def _named_files(config: Config) -> Iterable[str]:
    """Paths, globs and folders, as the config has them."""
    for name in dict.fromkeys(x for dataset in config.datasets.values() for x in dataset.corpora):
        corpus = config.corpora[name]
        if isinstance(corpus, HuggingFace):
            yield corpus.name
            continue
        has_side_files = isinstance(corpus, Lines | Parallel)
        suffixes = [field.suffix for field in corpus.fields.values() if has_side_files]
        for entry in (entry for entries in corpus.splits.values() for entry in entries):
            if isinstance(corpus, Parallel) and isinstance(entry, str):
                yield from (f"{entry}.{suffix}" for suffix in (*corpus.langs, *suffixes))
                continue
            sides = entry.values() if isinstance(entry, dict) else [[entry]]
            for path in (path for side in sides for path in side if isinstance(path, str)):
                yield path
                yield from (x for suffix in suffixes for x in paths.side_names(path, suffix))
    for dataset in config.datasets.values():
        yield from (x.path for x in dataset.tokenizers.values() if isinstance(x, PretrainedConfig))
        dictionaries = (vocabulary.dictionary for vocabulary in dataset.vocabularies)
        yield from (x.path for x in dictionaries if x and x.path)
        yield from filter(None, (dataset.hook_path, *dataset.hook_files))
