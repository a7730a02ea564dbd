"""What a build needs of its system: Linux, a user's name, and a folder for caches.

Snakemake and the hub's library find the last two in the environment, so that is what is mended.
"""

import getpass
import os
import sys
import tempfile
from pathlib import Path

from loaders.errors import InputError


def require_linux() -> None:
    if (system := sys.platform) != "linux":
        name = {"darwin": "macOS", "win32": "Windows"}.get(system, system)
        raise InputError(
            f"A build needs Linux, and this is {name}. Run it on a Linux machine or in a Linux "
            "container."
        )


def name_the_user() -> None:
    """Give a uid that the system does not list, as in most containers, a name and a home."""
    try:
        getpass.getuser()
    except (KeyError, OSError):
        os.environ["USER"] = str(os.getuid())
    if not Path(os.path.expanduser("~")).is_absolute():  # noqa: PTH111 (Path.home would raise)
        os.environ["HOME"] = "/"  # as Docker sets it for such a user


def find_room_for_caches(work: Path) -> None:
    """Keep the caches in the work folder if the user's own cache folder cannot be written."""
    named = Path(os.environ.get("XDG_CACHE_HOME", ""))
    usual = named if named.is_absolute() else Path.home() / ".cache"
    if _can_write(usual / "snakemake"):
        return
    os.environ["XDG_CACHE_HOME"] = str(work.absolute() / ".cache")
    if os.access(usual / "huggingface", os.R_OK):  # an image may bring models or a token there
        os.environ.setdefault("HF_HOME", str(usual / "huggingface"))


def _can_write(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
            file.write(b" ")  # which fails where a quota is used up
    except OSError:
        return False
    return True
