"""Which of a build's raw files the user's own Snakemake rules make."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from snakemake.logging import logger

from corpusmill.config.datasets import Dataset
from corpusmill.config.whole import Config
from corpusmill.readers import named_files, paths
from corpusmill.readers.streams import SUFFIXES
from corpusmill.remote.addresses import is_remote
from corpusmill.tokenizers.config import PretrainedConfig


def made_inputs(config: Config, base: Path, rules: Sequence[Any]) -> list[str]:
    """Return those files as the rules spell them. A glob finds only outputs without wildcards."""
    fixed = [str(out) for rule in rules for out in rule.output if not out.contains_wildcard()]
    found, disk = dict[str, None](), paths.Tree(base)
    for names in files_of_config(config) if rules else ():
        if is_remote(names[0]):
            continue
        absolute = [os.path.normpath(disk.absolute(name)) for name in names]
        found |= dict.fromkeys(x for path in absolute for x in fixed if _overlap(path, x))
        there = [x for name in names for x in disk.globbed(name)]
        there = [x for path in absolute for x in disk.spellings(path)] or there
        if glob.has_magic(names[0]) and not any(map(disk.spellings, absolute)):
            _warn_of_wildcards(names[0], absolute[0], rules)
            choices = [[path] for path in there]
        else:
            choices = [there or [path + suffix for path in absolute for suffix in ("", *SUFFIXES)]]
        found |= dict.fromkeys(filter(None, (_made(spellings, rules) for spellings in choices)))
    return list(found)


def _made(spellings: Sequence[str], rules: Sequence[Any]) -> str | None:
    """Return a name of one file that a rule makes, best from inputs that can be had."""
    both = (x for spelling in spellings for x in (os.path.relpath(spelling), spelling))
    made = [(name, rule) for name in both for rule in rules if rule.is_producer(name)]

    def lacks_input(item: tuple[str, Any]) -> bool:
        name, rule = item
        named = (
            x.apply_wildcards(rule.get_wildcards(name)) for x in rule.input if not x.is_callable()
        )
        return not all(Path(x).exists() or any(r.is_producer(x) for r in rules) for x in named)

    return min(made, key=lacks_input)[0] if made else None


def _warn_of_wildcards(name: str, path: str, rules: Sequence[Any]) -> None:
    example = re.sub(r"[*?]+", "0", path)
    for rule in rules:
        outputs = (re.sub(r"\{.*?\}+", "0", out) for out in rule.output if out.contains_wildcard())
        fits = rule.is_producer(example) or rule.is_producer(os.path.relpath(example))
        if rule.has_wildcards() and (fits or any(_overlap(path, out) for out in outputs)):
            logger.warning(
                f"corpusmill: the rule {rule.name} can make files that fit {name}, but the build "
                "takes only those that are there already. List the files in the config."
            )


def _overlap(named: str, output: str) -> bool:
    """Whether the output fits the glob, lies in the folder, or is a folder that holds the name."""
    made = Path(os.path.normpath(Path(output).absolute()))
    is_inside = made.is_relative_to(named) or Path(named).is_relative_to(made)
    return is_inside or (made.match(named) if "**" not in named else fnmatch(str(made), named))


def files_of_config(config: Config) -> Iterator[list[str]]:
    """Yield the config's paths, globs and folders, each with its other possible names."""
    datasets = config.datasets.values()
    corpora = (name for x in datasets for name in (*x.corpora, *x.compared_corpora))
    for name in dict.fromkeys(corpora):
        yield from named_files(config.corpora[name])
    for dataset in datasets:
        yield from ([path] for path in _files_of_dataset(dataset, config))


def _files_of_dataset(dataset: Dataset, config: Config) -> Iterator[str]:
    for tokenizer in dataset.tokenizers.values():
        if isinstance(tokenizer, PretrainedConfig):
            yield tokenizer.path
    for vocabulary in dataset.vocabularies:
        if vocabulary.dictionary and vocabulary.dictionary.path:
            yield vocabulary.dictionary.path
    for function in dataset.functions.values():
        yield from (function.path, *function.files)
    if template := dataset.chat_settings.template:
        yield template
    yield from dataset.rule_files(config.corpora).values()
