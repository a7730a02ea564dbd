"""A shard's text as the rules across rows compare it."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from corpusmill.arrays import normalized
from corpusmill.config.base import Model
from corpusmill.shards.text import TextBlock, TextShard
from loaders.text.conversation import INSTRUCTORS, spoken
from loaders.text.engines import NormalForm


def spoken_text(conversations: pa.Array, but: Sequence[str] = ()) -> pa.Array:
    """What they say, without their JSON."""
    return pa.array([x and spoken(x, but) for x in conversations.to_pylist()], pa.large_string())


class ComparedText(Model):
    text: TextShard
    normalize: NormalForm | None
    is_chat: bool

    def blocks(self, with_system: bool = False) -> Iterator[TextBlock]:
        """Unrelated conversations share a system prompt, so it must not make them alike."""
        but = () if with_system else INSTRUCTORS
        for rows, columns in self.text.blocks():
            texts = (spoken_text(own, but) for own in columns) if self.is_chat else columns
            yield rows, [normalized(own, self.normalize) for own in texts]
