"""Number an engine's pieces. The result is a tokenizer's whole folder, zipped."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from corpusmill.config.recipe import InputFiles
from corpusmill.files import scratch_folder
from corpusmill.keys import Output, Unkeyed
from corpusmill.shards.counts import PieceCounts, TrainIds
from corpusmill.shards.receipts import Findings
from corpusmill.shards.task import Task
from corpusmill.shards.tokenizer import TokenizerFile, Unknown
from corpusmill.tokenizers.advice import grown_by_fillers, grown_by_symbols
from corpusmill.tokenizers.config import SpecialIdsConfig
from corpusmill.tokenizers.listing import open_listed
from corpusmill.tokenizers.numbering import Numbered, by_count, from_file, own_ids
from corpusmill.tokenizers.tags import (
    language_tags,
    missing_languages,
    ordinary_tags,
    unlearnt_tags,
)
from loaders.dictionary import FAIRSEQ_TOKENS, Dictionary
from loaders.errors import InputError
from loaders.format.columns import narrowest
from loaders.text.engines import LANGUAGE_TAG, Engine
from loaders.tokenizer import DICTIONARY, NUMBERING, PIECE_IDS, Numbering


class BuildDictionaryTask(Task):
    name: Unkeyed[str]
    engine: Output
    counted: tuple[Output, ...]
    uncounted: tuple[TrainIds, ...]
    min_count: int | None
    file: InputFiles | None
    artifact: InputFiles | None
    pad_to: int | None
    special_ids: SpecialIdsConfig
    tags: tuple[str, ...]
    is_pretrained: bool  # and the ids are the model's, so that a new one is a likely mistake
    # Under a pretrained model, by side of a pair: each list of tags that starts some rows.
    prefixes: dict[str, tuple[tuple[str, ...], ...]]
    only_warns: bool

    rule = "build_dictionary"

    def run(self, output: Path, threads: int) -> Findings:
        files = TokenizerFile.files(self.engine)
        try:
            numbered = _numbered(self, engine := open_listed(files))
            warnings = _complete(self, numbered, engine.settings.symbols)
            if numbered.dictionary.special_ids.eos is None:
                raise InputError(
                    "the tokenizer has no EOS. Name one with `special_ids: {eos: ...}`."
                )
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None
        dictionary, control = numbered.dictionary, tuple(sorted(numbered.control_ids))
        with scratch_folder(output) as folder:
            dictionary.save(folder / DICTIONARY)
            np.save(folder / PIECE_IDS, numbered.piece_ids.astype(narrowest(len(dictionary) - 1)))
            Numbering(len(dictionary), dictionary.special_ids, control).write(folder)
            files |= {path.name: path.read_bytes() for path in folder.iterdir()}
        _described(self, numbered, engine).write(output, files)
        return Findings([f"{self.name}: {warning}" for warning in warnings])


def _complete(task: BuildDictionaryTask, numbered: Numbered, symbols: Sequence[str]) -> list[str]:
    """Give the tags their ids and add the fillers. Return the warnings."""
    dictionary, warnings = numbered.dictionary, list[str]()
    if task.is_pretrained:
        if new := numbered.new_symbols:
            warnings.append(grown_by_symbols(new, len(dictionary) - len(new)))
        for fault in _add_pretrained_tags(task, numbered, symbols):
            if not task.only_warns:
                raise InputError(fault)
            warnings.append(fault)
    else:
        # A model that learns this vocabulary from the start learns such a tag too.
        (numbered.fit_tags if task.artifact else numbered.add_tags)(task.tags)
        warnings += ordinary_tags([tag for tag in task.tags if tag not in symbols], numbered, ())
    size = len(dictionary)
    numbered.pad_to(task.pad_to or size)
    if task.is_pretrained and len(dictionary) > size:
        warnings.append(grown_by_fillers(len(dictionary) - size, size))
    return warnings


def _add_pretrained_tags(
    task: BuildDictionaryTask, numbered: Numbered, symbols: Sequence[str]
) -> list[str]:
    """Give the tags their ids, and return what the model would not understand of them."""
    dictionary, languages = numbered.dictionary, language_tags(numbered, symbols)
    unlearnt = [tag for tag in task.tags if tag not in dictionary and tag not in symbols]
    numbered.add_tags(task.tags)
    # `decode` leaves a tag out, also where it had to be listed under `symbols`.
    declared = (x for x in task.tags if x in numbered.new_symbols or LANGUAGE_TAG.fullmatch(x))
    numbered.control_ids |= set(map(dictionary.index, declared))
    faults = [*unlearnt_tags(unlearnt, languages), *ordinary_tags(task.tags, numbered, languages)]
    is_in_text = any(x in symbols and x not in task.tags for x in languages)
    return faults if is_in_text else [*faults, *missing_languages(task.prefixes, languages)]


def _described(task: BuildDictionaryTask, numbered: Numbered, engine: Engine) -> TokenizerFile:
    dictionary, piece_ids = numbered.dictionary, numbered.piece_ids
    is_renumbered = bool((piece_ids != np.arange(len(piece_ids))).any())
    is_left_out = piece_ids == dictionary.special_ids.unk
    is_left_out[list(engine.control_ids())] = False
    can_be_unknown = TokenizerFile.read(task.engine).unknown.id is not None or is_left_out.any()
    return TokenizerFile(
        size=len(dictionary),
        unknown=Unknown.of(dictionary, bool(can_be_unknown)),
        tags={tag: dictionary.index(tag) for tag in task.tags},
        symbols=list(engine.settings.symbols),
        special=_special_tokens(numbered, engine),
        is_words=engine.settings.library == "words",
        is_renumbered=is_renumbered,
    )


def _special_tokens(numbered: Numbered, engine: Engine) -> dict[str, bool]:
    """Each spelling, and whether `symbols` can give text the token's id.

    It cannot for a role that the engine spells in another way than the dictionary does.
    """
    dictionary, pieces = numbered.dictionary, engine.pieces()
    roles = dictionary.special_ids.by_role().values()
    special = {dictionary[id]: id not in roles for id in sorted({*numbered.control_ids, *roles})}
    special |= {pieces[id]: True for id in sorted(engine.control_ids())}
    # A tag such as `de` is spelled by any text, which does not mean the tag by it.
    return {token: can for token, can in special.items() if not token.isalnum()}


def _numbered(task: BuildDictionaryTask, engine: Engine) -> Numbered:
    if task.artifact:
        paths = task.artifact.checked()
        control = Numbering.from_bytes(paths[NUMBERING].read_bytes()).control_ids
        return Numbered(Dictionary.load(paths[DICTIONARY]), np.load(paths[PIECE_IDS]), set(control))
    if task.file:
        dictionary = Dictionary.load(task.file.checked()["dictionary"])
        if len(dictionary) <= len(FAIRSEQ_TOKENS):
            raise InputError(
                f"{task.file.files['dictionary'].path} is empty. Name a full dict.txt."
            )
        return from_file(engine, dictionary, task.special_ids)
    about = TokenizerFile.read(task.engine)
    none = PieceCounts(np.zeros(about.size, np.int64))
    counts = sum(map(PieceCounts.read, task.counted), none + PieceCounts.of(task.uncounted)).counts
    if task.min_count is None:
        return replace(own_ids(engine, counts), new_symbols=about.new_symbols)
    return by_count(engine, counts, task.min_count, task.special_ids)
