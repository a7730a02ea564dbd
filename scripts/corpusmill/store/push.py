"""Copy an artifact to an object store. It becomes visible with its manifest, the last file."""

from collections.abc import Iterator
from multiprocessing.pool import ThreadPool

from corpusmill.formatting import counted, size
from corpusmill.store.record import Record
from loaders.format.bucket import Bucket
from loaders.format.manifest import MANIFEST, POOL, damaged, digest
from loaders.format.reference import LAST, TAGS, tags
from loaders.format.s3 import object_key

_THREADS = 8


def push(record: Record, url: str) -> Iterator[str]:
    """`url` is the store. Yields what the user should know."""
    bucket, manifest, name = Bucket(url), record.manifest, record.recipe["name"]
    home = f"{name}/{manifest.version}"
    there = bucket.sizes(home) | (bucket.sizes(POOL) if manifest.segments else {})
    new = [x for x, own in manifest.files.items() if there.get(object_key(home, x)) != own.bytes]

    def upload(file: str) -> None:
        if digest(record.folder / file) != manifest.files[file].blake3:
            raise damaged(record.folder / file, "is damaged: its digest is not the manifest's")
        bucket.upload(record.folder / file, object_key(home, file))

    with ThreadPool(_THREADS) as pool:  # unlike an executor, it does not hold up Ctrl-C
        list(pool.imap_unordered(upload, new))
    bucket.upload(record.folder / MANIFEST, f"{home}/{MANIFEST}")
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
