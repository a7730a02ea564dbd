"""An export appears whole or not at all, and never over something that exists."""

import shutil
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from corpusmill.export.autotokenizer import write_tokenizer
from corpusmill.export.fairseq import write_fairseq
from corpusmill.export.megatron import write_megatron
from corpusmill.export.parquet import write_parquet
from corpusmill.export.text import write_text
from corpusmill.formatting import size
from corpusmill.store.record import Record
from loaders.errors import InputError

# Each fills an empty folder, and returns what the user should know of the result.
WRITERS: dict[str, Callable[..., list[str]]] = {
    "fairseq": write_fairseq,
    "megatron": write_megatron,
    "parquet": write_parquet,
    "text": write_text,
    "tokenizer": write_tokenizer,
}
# Each option's flag, and the formats whose writers take it.
_OPTIONS = {
    "all_tokens": ("--all-tokens", ("fairseq", "megatron")),
    "bos": ("--bos or --no-bos", ("megatron",)),
    "tags": ("--tags", ("text",)),
}


def export(folder: Path, format: str, out: Path, **options: bool | None) -> list[str]:
    """An option that is None was not given."""
    given = {name: value for name, value in options.items() if value is not None}
    for flag, formats in (_OPTIONS[name] for name in given):
        if format not in formats:
            raise InputError(f"{flag} is for --format {' or '.join(formats)}. Leave it out.")
    target = out.expanduser().resolve()
    try:
        _check_free(target, folder)
        # No digest travels with an export, so this is the last chance to notice damage.
        record = Record.open(folder, digests=True)
        if record.manifest.row_schema.is_preference and format not in ("parquet", "tokenizer"):
            raise InputError(
                f"{record.title} has chosen and rejected answers, and --format {format} cannot "
                "tell a trainer which is which. Use --format parquet."
            )
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".exporting-", dir=target.parent) as scratch:
            unfinished = Path(scratch, "export")  # not `scratch` itself, which only we may read
            unfinished.mkdir()
            notes = WRITERS[format](record, unfinished, **given)
            written = sum(file.stat().st_size for file in unfinished.rglob("*") if file.is_file())
            if target.exists():
                shutil.copymode(target, unfinished)
            unfinished.rename(target)  # fails if the folder has gained a file meanwhile
    except OSError as error:
        raise InputError(
            f"Could not write {out}: {error.strerror or error}. Make room, or name another --out."
        ) from None
    return [f"Exported {record.title} to {out} ({format}, {size(written)})", *notes]


def _check_free(target: Path, artifact: Path) -> None:
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{target} is already in use. Name a new folder, or delete that one.")
    if target == Path.cwd():
        raise InputError(f"{target} is the current folder. Name a new folder inside it.")
    if target.is_relative_to(artifact.resolve()):
        raise InputError(f"{target} is inside the artifact, which never changes. Name another.")
