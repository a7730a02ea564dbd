"""`corpusmill init`: the demo's config and sample text, to edit into a project."""

import shutil
from pathlib import Path

from corpusmill import DATA_FOLDER
from loaders.errors import InputError


def init(folder: Path) -> str:
    for name in ("config.yaml", "sample"):
        if (folder / name).exists():
            raise InputError(f"{folder / name} exists already. Choose another folder.")
    shutil.copytree(DATA_FOLDER / "sample", folder / "sample", copy_function=shutil.copyfile)
    shutil.copyfile(DATA_FOLDER / "config.yaml", folder / "config.yaml")
    return f"Wrote {folder / 'config.yaml'} and its sample text. Run `corpusmill build` there."
