"""An artifact in an S3 bucket.

The store there is laid out as a local one is, but for one thing: as a bucket has no links, a
version's segments lie only in the pool.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from loaders.errors import InputError
from loaders.format.bucket import SCHEME, Bucket, NoObjectError
from loaders.format.manifest import MANIFEST, POOL, SEGMENTS, Manifest
from loaders.format.origin import Origin
from loaders.format.reference import LAST, TAGS, is_version


def object_key(home: str, name: str) -> str:
    """Return the key, within the store, of a file of the version at `home`."""
    folder, _, file = name.partition("/")
    return f"{POOL}/{file}" if folder == SEGMENTS else f"{home}/{name}"


def _manifests(bucket: Bucket, dataset: str, wanted: str | None) -> dict[str, bytes]:
    """Return the manifest of each version that a tag or some digits name, or of the last build.

    A reader who may not list the bucket is refused a missing object, so a whole version is looked
    up before a tag of that name, and only a part of one needs a listing.
    """

    def published(versions: list[str]) -> dict[str, bytes]:
        valid = filter(is_version, versions)
        found = {version: bucket.read(f"{dataset}/{version}/{MANIFEST}") for version in valid}
        return {version: document for version, document in found.items() if document}

    if wanted and (whole := published([wanted])):
        return whole
    pointer = bucket.read(f"{dataset}/{LAST}" if wanted is None else f"{dataset}/{TAGS}/{wanted}")
    if pointer:
        return published([pointer.decode(errors="replace").strip()])
    if not wanted:
        return {}
    return published([name for name in bucket.folders(dataset) if name.startswith(wanted)])


@dataclass(frozen=True)
class RemoteArtifact(Origin):
    bucket: Bucket
    dataset: str
    version: str
    document: bytes  # manifest.json
    attempts = 3

    @classmethod
    def at(cls, reference: str, *, is_known_to_work: bool = False) -> "RemoteArtifact":
        """A version is there only if its manifest is."""
        whole = Bucket(reference).url
        url, _, last = re.sub("/([0-9a-f]{16})$", r"@\1", whole).rpartition("/")
        if not url.startswith(SCHEME):
            raise InputError(f"{reference} names no dataset. Write s3://BUCKET/STORE/DATASET.")
        bucket = Bucket(url, is_known_to_work=is_known_to_work)
        name, at, wanted = last.partition("@")
        found = _manifests(bucket, name, wanted if at else None)
        if len(found) > 1:
            raise InputError(f"{reference} fits versions {', '.join(found)}. Give more digits.")
        if not found:
            raise InputError(
                f"There is no artifact at {reference}. Check the name, or run `corpusmill push` "
                "to its end."
            )
        bucket.is_known_to_work = True
        return cls(bucket, name, *found.popitem())

    def __str__(self) -> str:
        return f"{self.bucket.url}/{self.dataset}@{self.version}"

    def manifest(self) -> Manifest:
        try:
            manifest = Manifest.parse(self.document, Path(MANIFEST))
        except InputError as error:
            raise InputError(f"{self}: {error}") from None
        if manifest.version != self.version:
            raise self.damaged(MANIFEST, f"is that of version {manifest.version}")
        return manifest

    def manifest_bytes(self) -> int:
        return len(self.document)

    def check(self, manifest: Manifest) -> None:
        """Each file is checked as it arrives."""

    def damaged(self, name: str, fault: str) -> InputError:
        return InputError(
            f"{self.bucket.url}/{self._key(name)} {fault}. Delete it if it is there, and run "
            "`corpusmill push` again."
        )

    def _key(self, name: str) -> str:
        return object_key(f"{self.dataset}/{self.version}", name)

    def _copy(self, name: str, target: Path) -> None:
        if name == MANIFEST:
            target.write_bytes(self.document)
            return
        try:
            self.bucket.download(self._key(name), target)
        except NoObjectError:
            raise self.damaged(name, "is missing") from None

    def _start(self, name: str, size: int) -> bytes:
        if (head := self.bucket.read(self._key(name), size)) is None:
            raise self.damaged(name, "is missing")
        return head
