"""`corpusmill tag`."""

import re
from pathlib import Path

from corpusmill.files import sync
from corpusmill.locks import lock_dataset
from corpusmill.store.access import group_access
from corpusmill.store.publish import write_pointer
from loaders.errors import InputError
from loaders.format.manifest import Manifest
from loaders.format.reference import TAGS, tags, versions


def tag(folder: Path, name: str, *, force: bool) -> str:
    dataset, version = folder.parent, Manifest.read(folder).version
    if folder.name != version:
        raise InputError(f"{folder} is not in a store. Move it to STORE/NAME/{version} to tag it.")
    if not re.fullmatch(r"\w[\w.+-]*", name) or len(name.encode()) > 100:
        raise InputError(
            f"{name!r} cannot be a tag. Use up to 100 letters, digits and _ . + -, and start with "
            "a letter or a digit."
        )
    # A tag is looked up before a version, so such a name would redirect a reference in a paper.
    if re.fullmatch("[0-9a-f]{7,16}", name) and not name.isdigit():
        raise InputError(f"The tag {name!r} would be taken for a version. Choose another name.")
    with group_access(dataset.parent), lock_dataset(dataset):
        if version not in versions(dataset):
            raise InputError(f"{folder} was just deleted. Build it again.")
        before = tags(dataset).get(name) or None
        if before not in (None, version) and not force:
            raise InputError(f"{dataset.name}@{name} is {before}. Pass --force to move the tag.")
        shadowed = [v for v in versions(dataset) if v.startswith(name) and v != version]
        if shadowed and before is None and not force:
            raise InputError(
                f"{dataset.name}@{name} now means version {shadowed[0]}. Choose another name, or "
                "pass --force."
            )
        write_pointer(dataset / TAGS / name, version)
        sync(dataset)  # the folder of tags may be new
    moved = f" (it was {before})" if before not in (None, version) else ""
    return f"{dataset.name}@{name} is {version}{moved}"
