"""Indexed datasets, as Megatron's `preprocess_data.py --append-eod` writes them."""

from pathlib import Path

import numpy as np

from corpusmill.export.indexed import runs_of, write_indexed
from corpusmill.export.left_out import left_out
from corpusmill.export.tokenizers import copy_tokenizers
from corpusmill.store.record import Record
from loaders.errors import InputError
from loaders.format.manifest import TOKENIZERS
from loaders.format.segments import open_rows
from loaders.text.engines import WORDS
from loaders.tokenizer import PIECE_IDS


def write_megatron(record: Record, out: Path) -> list[str]:
    manifest, notes = record.manifest, []
    for name, columns in record.vocabularies().items():
        tokenizer = record.tokenizer(columns[0])
        _check_numbering(record, tokenizer.path)
        notes.append(
            f"{name}: {len(tokenizer):,} ids, and id {tokenizer.eos_id} ends a document. "
            f"The tokenizer is in {TOKENIZERS}/{tokenizer.path.name}."
        )
    copy_tokenizers(record, out)
    for split in manifest.splits:
        rows = open_rows(record.folder, manifest, split)
        for column in manifest.columns:
            tokenizer, prefix = record.tokenizer(column), out / f"{split}_{column}_document"
            write_indexed(
                prefix, runs_of(rows, column), tokenizer.eos_id, len(tokenizer), documents=True
            )
    return notes + left_out(record)


def _check_numbering(record: Record, tokenizer: Path) -> None:
    """Megatron opens the library's own file, which knows nothing of a dictionary's ids."""
    if (tokenizer / WORDS).exists():
        return  # no library has a file for it: dict.txt alone says what its ids mean
    ids = np.load(tokenizer / PIECE_IDS, allow_pickle=False)
    if (ids == np.arange(len(ids))).all():
        return
    keys = {key.partition(".")[0] for key in record.settings()}
    cure = f"Remove `{'dictionary' if 'dictionary' in keys else 'special_ids'}`"
    if record.settings().get("tokenizer.type") == "artifact":
        cure = "Reuse the tokenizer of a dataset that has no `dictionary`"
    raise InputError(
        f"Megatron takes ids from the tokenizer's own file, but {record.title} renumbers them. "
        f"{cure}, and build again."
    )
