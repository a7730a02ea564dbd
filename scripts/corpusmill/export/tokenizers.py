"""The tokenizers travel with an export, so that its ids can be read without the artifact."""

import shutil
from pathlib import Path

from corpusmill.store.record import Record
from loaders.format.manifest import TOKENIZERS


def copy_tokenizers(record: Record, out: Path) -> None:
    for name in record.manifest.files:
        if name.startswith(f"{TOKENIZERS}/"):
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(record.folder / name, out / name)  # without the read-only mode
