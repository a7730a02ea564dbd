"""`corpusmill init`: a config and sample text, to edit into a project."""

import shutil
from pathlib import Path

from corpusmill import DATA_FOLDER
from loaders.errors import InputError

TEMPLATES = Path(__file__).with_name("templates")


def init(folder: Path, template: str | None = None) -> str:
    """Without a template, it writes the demo."""
    for name in ("config.yaml", "sample"):
        if (folder / name).exists():
            raise InputError(f"{folder / name} exists already. Choose another folder.")
    shutil.copytree(
        DATA_FOLDER / "sample",
        folder / "sample",
        ignore=shutil.ignore_patterns("__pycache__"),  # pip compiles the sample code
        copy_function=shutil.copyfile,
    )
    config = TEMPLATES / f"{template}.yaml" if template else DATA_FOLDER / "config.yaml"
    shutil.copyfile(config, folder / "config.yaml")
    return f"Wrote {folder / 'config.yaml'} and its sample text. Run `corpusmill build` there."
