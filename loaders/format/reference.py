"""From `store/mt`, `store/mt@TAG` or `store/mt@VERSION` to an artifact's folder."""

import os
import re
from pathlib import Path

from loaders.errors import InputError
from loaders.format.manifest import MANIFEST

LAST = "last"  # store/<dataset>/last holds the version of the last build
TAGS = "tags"  # store/<dataset>/tags/<name> holds the tagged version


def is_version(name: str) -> bool:
    return re.fullmatch("[0-9a-f]{16}", name) is not None


def versions(dataset: Path) -> list[str]:
    return sorted(path.name for path in dataset.glob("*") if is_version(path.name))


def tags(dataset: Path) -> dict[str, str]:
    return {path.name: read_pointer(path) for path in sorted(dataset.glob(f"{TAGS}/[!.]*"))}


def last(dataset: Path) -> str | None:
    return read_pointer(dataset / LAST) if (dataset / LAST).is_file() else None


def read_pointer(path: Path) -> str:
    """Return what a tag or the last build names. A crash may leave zeros, which name nothing."""
    return path.read_text("ascii", "replace").strip("\0 \t\r\n")


def check_local(reference: str | os.PathLike[str]) -> None:
    """Refuse a URL, even one that was made a path, and so has lost a slash."""
    found = re.search(r"(?:^|/)([a-z][a-z0-9]+):/+(.*)", os.fspath(reference))
    if found and not Path(os.fspath(reference)[: found.end(1) + 1]).expanduser().exists():
        raise InputError(
            f"{found[1]}://{found[2]} is not a local folder. Name the store that it was pushed "
            "from. Only loaders.load reads from an object store, given its address as a str."
        )


def resolve(reference: str | os.PathLike[str]) -> Path:
    """Return the absolute folder of a reference. An artifact's own folder is a reference too."""
    check_local(reference)
    path = Path(reference).expanduser().absolute()
    if (path / MANIFEST).is_file() or path.name in versions(path.parent):
        return path
    name, at, wanted = path.name.partition("@")
    dataset = path.parent / name
    known = versions(dataset)
    if not known:
        others = sorted(p.name for p in dataset.parent.glob("*") if versions(p))
        hint = f"Its store holds: {', '.join(others)}." if others else "Run `corpusmill build`."
        raise InputError(f"There is no dataset at {dataset}. {hint}")
    if wanted in known:
        return dataset / wanted
    pointer = dataset / TAGS / wanted if at else dataset / LAST
    try:
        has_pointer = pointer.is_file()
        prefix = read_pointer(pointer) if has_pointer else wanted
    except OSError as error:
        raise InputError(
            f"Cannot read {pointer}: {error.strerror}. Name one of these after an @: "
            f"{', '.join(known)}."
        ) from None
    matches = [version for version in known if prefix and version.startswith(prefix)]
    if len(matches) == 1:
        return dataset / matches[0]
    if matches:
        raise InputError(f"{reference} fits versions {', '.join(matches)}. Give more digits.")
    if has_pointer:
        fault = f"names {prefix}, which is gone" if is_version(prefix) else "names no version"
        raise InputError(
            f"{pointer} {fault}. Write the version that it should name into it, or name one of "
            f"these after an @: {', '.join(known)}."
        )
    raise InputError(
        f"{dataset} has no {f'tag or version {wanted!r}' if at else 'last build'}. Name one of "
        f"these after an @: {', '.join([*tags(dataset), *known])}."
    )
