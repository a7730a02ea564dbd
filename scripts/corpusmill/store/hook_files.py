"""A hook's or a score's own file, and those that its `files` lists."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from corpusmill.config.recipe import InputFiles
from loaders.errors import InputError
from loaders.text.hook import HOOK_ROLE, stored_names


def copy_hook(hook: InputFiles, folder: Path) -> Path:
    """Lay its files out as an artifact does, and return its own."""
    names = stored_names(hook.files)
    for role, path in hook.checked().items():
        (folder / names[role]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / names[role])
    hook.checked()
    return folder / names[HOOK_ROLE]


@contextmanager
def as_original(copy: Path, original: Path) -> Iterator[None]:
    """A message names the user's own files, and not their copies."""
    try:
        yield
    except InputError as error:
        message = str(error).replace(str(copy), str(original))
        raise InputError(message.replace(str(copy.parent), str(original.parent))) from None
