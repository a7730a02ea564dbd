"""Copy an artifact to an object store. It becomes visible with its manifest, the last file."""

import json
from collections.abc import Iterator

from corpusmill.formatting import counted, size
from corpusmill.models import TRAIN
from corpusmill.store.record import Record, all_accounts
from loaders.errors import InputError
from loaders.format.bucket import Bucket
from loaders.format.manifest import MANIFEST, POOL, check_file, read_document
from loaders.format.reference import LAST, TAGS, tags
from loaders.format.s3 import object_key
from loaders.format.side_by_side import side_by_side

_THREADS = 8


def push(record: Record, url: str, *, with_raw_text: bool = False) -> Iterator[str]:
    """`url` is the store. Yields what the user should know."""
    if not with_raw_text:
        _refuse_raw_text(record)
    bucket, manifest, name = Bucket(url), record.manifest, record.recipe["name"]
    home = f"{name}/{manifest.version}"
    there = bucket.sizes(home) | bucket.sizes(POOL)
    new = [
        x for x, stored in manifest.files.items() if there.get(object_key(home, x)) != stored.bytes
    ]

    def upload(file: str) -> None:
        check_file(record.folder / file, manifest.files[file], with_digest=True)
        bucket.upload(record.folder / file, object_key(home, file))

    side_by_side(upload, new, _THREADS)
    bucket.write(f"{home}/{MANIFEST}", _shared_manifest(record))
    pointer = f"{manifest.version}\n".encode()
    for tag in (
        x for x, version in tags(record.folder.parent).items() if version == manifest.version
    ):
        if (other := bucket.read(key := f"{name}/{TAGS}/{tag}") or pointer) != pointer:
            version = other.decode(errors="replace").strip()
            yield f"The tag {tag} stays at {version} there. To move it, delete {bucket.url}/{key}."
        else:
            bucket.write(key, pointer)
    bucket.write(f"{name}/{LAST}", pointer)
    sent = size(sum(manifest.files[file].bytes for file in new))
    yield (
        f"Pushed {record.title}: {counted(len(new), 'file')} ({sent}) uploaded, "
        f"{len(manifest.files) - len(new):,} there already."
    )
    reference = f"{bucket.url}/{name}@{manifest.version}"
    yield f"  data = loaders.load({reference!r}, stage='/tmp')"


def _refuse_raw_text(record: Record) -> None:
    manifest = record.manifest
    if not manifest.has_raw_text:
        return
    accounts = all_accounts(manifest)
    held = []
    if dropped := sum(account.read - account.kept for account in accounts):
        held.append(f"the text of {counted(dropped, 'dropped row')}")
    # Only train may be without its text.
    has_text = record.recipe["dataset"].get("keep_text") or set(manifest.splits) - {TRAIN}
    if manifest.has_unhooked_text and has_text:
        held.append("text as it was before its edits or hook")
    if held:
        raise InputError(
            f"{record.title} holds {' and '.join(held)}. Build the dataset again without "
            "`keep_text: raw` and push that version, or pass --with-raw-text to upload this one."
        )


def _shared_manifest(record: Record) -> bytes:
    """Return manifest.json with the recipe that commands show, which no version covers."""
    document = read_document(record.folder) | {"recipe": record.for_sharing().recipe}
    return f"{json.dumps(document, indent=1)}\n".encode()
