"""A shard's text as the rules across rows compare it."""

from collections.abc import Iterator

import pyarrow as pa

from corpusmill.arrays import normalized
from corpusmill.config.base import Model
from corpusmill.shards.text import TextBlock, TextShard
from loaders.text.conversation import INSTRUCTORS, Conversation
from loaders.text.engines import NormalForm


def spoken_text(conversations: pa.Array, without: tuple[str, ...] = ()) -> pa.Array:
    """Return what each conversation says, a text to a line, `without` some roles' messages."""
    texts = conversations.to_pylist()
    spoken = [text and "\n".join(Conversation.from_text(text).said(without)) for text in texts]
    return pa.array(spoken, pa.large_string())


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
