"""Indexed datasets, as Megatron's `preprocess_data.py --append-eod` writes them."""

from pathlib import Path

from corpusmill.export.indexed import runs_of, write_indexed
from corpusmill.export.left_out import left_out
from corpusmill.export.tokenizers import check_numbering, copy_tokenizers
from corpusmill.store.record import Record
from loaders.errors import InputError
from loaders.format.manifest import TOKENIZERS
from loaders.format.segments import open_rows
from loaders.tokenizer import Tokenizer


def write_megatron(record: Record, out: Path, bos: bool = False) -> list[str]:
    manifest, notes = record.manifest, []
    for name, columns in record.vocabularies().items():
        tokenizer = record.tokenizer(columns[0])
        check_numbering(record, tokenizer.path, "Megatron")
        start = f"id {_bos(record, tokenizer)} starts and " if bos else ""
        notes.append(
            f"{name}: {len(tokenizer):,} ids, and {start}id {tokenizer.eos_id} ends a document. "
            f"The tokenizer is in {TOKENIZERS}/{tokenizer.path.name}."
        )
    copy_tokenizers(record, out)
    for split in manifest.splits:
        rows = open_rows(record.folder, manifest, split)
        for column in manifest.columns:
            tokenizer, prefix = record.tokenizer(column), out / f"{split}_{column}_document"
            runs, first = runs_of(rows, column), tokenizer.bos_id if bos else None
            write_indexed(prefix, runs, tokenizer.eos_id, len(tokenizer), documents=True, bos=first)
    return notes + left_out(record)


def _bos(record: Record, tokenizer: Tokenizer) -> int:
    if record.manifest.row_schema.is_chat:
        raise InputError(
            f"A conversation of {record.title} starts as its template starts it. Leave out --bos."
        )
    if tokenizer.bos_id is None:
        raise InputError(
            f"The tokenizer of {record.title} has no BOS. Leave out --bos, or name one with "
            "`special_ids: {bos: ...}` and build again."
        )
    return tokenizer.bos_id
