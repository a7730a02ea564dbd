"""Indexed datasets, as Megatron's `preprocess_data.py --append-eod` writes them."""

from pathlib import Path

from corpusmill.export.indexed import runs_of, write_indexed
from corpusmill.export.left_out import check_all_is_learnt, left_out
from corpusmill.export.tokenizers import check_numbering, copy_tokenizers
from corpusmill.store.record import Record
from loaders.errors import InputError
from loaders.format.manifest import TOKENIZERS
from loaders.format.segments import open_rows
from loaders.text.framing import starts_with_bos
from loaders.tokenizer import Tokenizer


def write_megatron(
    record: Record, out: Path, bos: bool | None = None, all_tokens: bool = False
) -> list[str]:
    """Unless `bos` is given, a document starts with BOS where a causal loader's would."""
    manifest, notes, first_ids = record.manifest, [], dict[str, int | None]()
    if not all_tokens:
        check_all_is_learnt(record, "Megatron")
    for name, columns in record.vocabularies().items():
        tokenizer = record.tokenizer(columns[0])
        check_numbering(record, tokenizer.path, "Megatron")
        first = _first_id(record, tokenizer, bos)
        first_ids |= dict.fromkeys(columns, first)
        start = "" if first is None else f"id {first} starts and "
        notes.append(
            f"{name}: {len(tokenizer):,} ids, and {start}id {tokenizer.eos_id} ends a document. "
            f"The tokenizer is in {TOKENIZERS}/{tokenizer.path.name}."
        )
    copy_tokenizers(record, out)
    for split in manifest.splits:
        rows = open_rows(record.folder, manifest, split)
        for column in manifest.columns:
            tokenizer, prefix = record.tokenizer(column), out / f"{split}_{column}_document"
            runs, first = runs_of(rows, column), first_ids[column]
            write_indexed(prefix, runs, tokenizer.eos_id, len(tokenizer), documents=True, bos=first)
    return notes + left_out(record, "an empty document")


def _first_id(record: Record, tokenizer: Tokenizer, bos: bool | None) -> int | None:
    is_chat = record.manifest.row_schema.is_chat
    if bos is None:
        bos = not is_chat and starts_with_bos(tokenizer)
    if not bos:
        return None
    if is_chat:
        raise InputError(
            f"A conversation of {record.title} starts as its template starts it. Leave out --bos."
        )
    if tokenizer.bos_id is None:
        raise InputError(
            f"The tokenizer of {record.title} has no BOS. Leave out --bos, or name one with "
            "`special_ids: {bos: ...}` and build again."
        )
    return tokenizer.bos_id
