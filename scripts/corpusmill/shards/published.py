"""What `publish` writes: a line with the version, then a line for each shard that went into it.

The shards lead from a dropped row of the artifact back to its text in the work folder.
"""

from collections.abc import Sequence
from pathlib import Path

from corpusmill.shards.table import PlannedShard


def write_published(path: Path, version: str, shards: Sequence[PlannedShard]) -> None:
    path.write_text("\n".join([version, *(shard.model_dump_json() for shard in shards)]), "utf-8")


def published_shards(path: Path) -> list[PlannedShard]:
    return list(map(PlannedShard.model_validate_json, path.read_bytes().splitlines()[1:]))
