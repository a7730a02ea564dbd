"""Number an engine's pieces. The result is a tokenizer's whole folder, zipped."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import corpusmill.tokenizers.advice as advice
from corpusmill.config.recipe import InputFiles
from corpusmill.config.tokenizers import SpecialIdsConfig
from corpusmill.keys import Output, Unkeyed
from corpusmill.shards.counts import PieceCounts, TrainIds
from corpusmill.shards.receipts import Findings
from corpusmill.shards.task import Task
from corpusmill.shards.tokenizer import TokenizerFile, Unknown
from corpusmill.tokenizers.listing import open_listed
from corpusmill.tokenizers.numbering import Numbered, by_count, from_file, own_ids
from loaders.dictionary import FAIRSEQ_TOKENS, Dictionary
from loaders.errors import InputError
from loaders.format.columns import narrowest
from loaders.text.engines import Engine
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
    untagged: tuple[str, ...]  # the sides of which some pairs have no tag


def run(task: BuildDictionaryTask, output: Path, threads: int) -> Findings:
    files = TokenizerFile.files(task.engine)
    try:
        numbered = _numbered(task, engine := open_listed(files))
        warnings = _complete(task, numbered, engine.settings.symbols)
        if numbered.dictionary.special_ids.eos is None:
            raise InputError("the tokenizer has no EOS. Name one with `special_ids: {eos: ...}`.")
    except InputError as error:
        raise InputError(f"{task.name}: {error}") from None
    dictionary, control = numbered.dictionary, tuple(sorted(numbered.control_ids))
    with TemporaryDirectory(output.name, ".", output.parent) as name:
        folder = Path(name)
        dictionary.save(folder / DICTIONARY)
        np.save(folder / PIECE_IDS, numbered.piece_ids.astype(narrowest(len(dictionary) - 1)))
        Numbering(len(dictionary), dictionary.special_ids, control).write(folder)
        files |= {path.name: path.read_bytes() for path in folder.iterdir()}
    tags = {tag: dictionary.index(tag) for tag in task.tags}
    roles = dictionary.special_ids.by_role().values()
    special = {dictionary[id]: id in roles for id in sorted({*control, *roles})}
    TokenizerFile(len(dictionary), Unknown.of(dictionary), tags, special).write(output, files)
    return Findings([f"{task.name}: {warning}" for warning in warnings])


def _complete(task: BuildDictionaryTask, numbered: Numbered, symbols: Sequence[str]) -> list[str]:
    """Give the tags their ids and add the fillers. Return what is likely a mistake in that."""
    dictionary, warnings = numbered.dictionary, list[str]()
    size, new = len(dictionary), [tag for tag in task.tags if tag not in dictionary]
    languages = advice.language_tags(dictionary, numbered.control_ids)
    (numbered.fit_tags if task.artifact else numbered.add_tags)(task.tags)
    numbered.pad_to(task.pad_to or len(dictionary))
    if task.is_pretrained:
        if own := numbered.new_symbols:
            warnings.append(advice.grown_by_symbols(own, size - len(own)))
        if new:
            warnings.append(advice.grown_by_tags(new, size, languages))
        if fillers := len(dictionary) - size - len(new):
            warnings.append(advice.grown_by_fillers(fillers, size + len(new)))
        warnings += advice.missing_languages(task.untagged, languages)
    return warnings + advice.ordinary_tags(task.tags, dictionary, numbered.control_ids, symbols)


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
    none = PieceCounts(np.zeros(TokenizerFile.read(task.engine).size, np.int64))
    counts = sum(map(PieceCounts.read, task.counted), none + PieceCounts.of(task.uncounted)).counts
    if task.min_count is None:
        return own_ids(engine, counts)
    return by_count(engine, counts, task.min_count, task.special_ids)
