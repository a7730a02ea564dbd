"""A hook's own file and those that `preprocess.files` lists."""

import shutil
from pathlib import Path

from corpusmill.config.recipe import InputFiles
from loaders.text.hook import HOOK_ROLE, stored_names


def copy_hook(hook: InputFiles, folder: Path) -> Path:
    """Lay its files out as an artifact does, and return its own."""
    names = stored_names(hook.files)
    for role, path in hook.checked().items():
        (folder / names[role]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / names[role])
    hook.checked()
    return folder / names[HOOK_ROLE]
