"""Number an engine's pieces. The result is a tokenizer's whole folder, zipped."""

from functools import reduce
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from corpusmill.stages.count_tokens import add, count
from corpusmill.stages.shards import (
    read_arrays,
    read_file_notes,
    read_files,
    unknown_notes,
    write_files,
)
from corpusmill.stages.tasks import BuildDictionary
from corpusmill.tokenizers.listing import open_listed
from corpusmill.tokenizers.numbering import Numbered, by_count, from_file, own_ids
from loaders.dictionary import FAIRSEQ_TOKENS, Dictionary
from loaders.engines import Engine
from loaders.errors import InputError
from loaders.rows import narrowest
from loaders.tokenizer import DICTIONARY, NUMBERING, PIECE_IDS, Numbering


def run(task: BuildDictionary, output: Path, threads: int) -> None:
    files = read_files(task.engine)
    try:
        numbered = _numbered(task, open_listed(files))
        (numbered.fit_tags if task.artifact else numbered.add_tags)(task.tags)
        numbered.pad_to(task.pad_to or len(numbered.dictionary))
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
    notes = {"size": len(dictionary), "tags": tags, "unknown": unknown_notes(dictionary)}
    write_files(output, files, notes)


def _numbered(task: BuildDictionary, engine: Engine) -> Numbered:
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
    parts = [count(task.uncounted), *(read_arrays(file)["counts"] for file in task.counted)]
    counts = reduce(add, parts, np.zeros(read_file_notes(task.engine)["pieces"], np.int64))
    if task.min_count is None:
        return own_ids(engine, counts)
    return by_count(engine, counts, task.min_count, task.special_ids)
