"""A shard's text as the rules across rows compare it."""

from collections.abc import Iterator
from itertools import islice

import pyarrow as pa

from corpusmill.arrays import normalized
from corpusmill.models import Model
from corpusmill.shards.planned import DatasetShard
from corpusmill.shards.text import TextBlock, TextShard
from loaders.text.conversation import INSTRUCTORS, USER, Conversation
from loaders.text.engines import NormalForm


def spoken_text(conversations: pa.Array, without: tuple[str, ...] = ()) -> pa.Array:
    """Return what each conversation says, a text to a line, `without` some roles' messages."""
    texts = conversations.to_pylist()
    spoken = [text and "\n".join(Conversation.from_text(text).said(without)) for text in texts]
    return pa.array(spoken, pa.large_string())


def _questions(text: str | None) -> tuple[str, str, str]:
    """Return all that the user says, the first of it and the last. Without a user, all is used."""
    conversation = Conversation.from_text(text or "")
    asked = [x.content for x in conversation.messages if x.role == USER and not x.is_empty]
    asked = asked or ["\n".join(conversation.said(INSTRUCTORS))]
    return "\n".join(asked), asked[0], asked[-1]


class ComparedText(Model):
    text: TextShard
    normalize: NormalForm | None
    is_chat: bool

    @classmethod
    def of(cls, shard: DatasetShard, text: TextShard) -> "ComparedText":
        return cls(text=text, normalize=shard.normalize, is_chat=shard.schema.is_chat)

    def wholes(self, is_evaluation: bool) -> Iterator[TextBlock]:
        """Yield the texts that overlap if they are equal, in one column or more.

        A conversation overlaps by its question, whatever the answer. One of train also does so by
        its first or its last question alone, but an evaluation's opening "Hello" matches nothing.
        """
        if not self.is_chat:
            yield from self.blocks()
            return
        for rows, sides in self.text.blocks():
            arrays = (
                pa.array(column, pa.large_string())
                for texts in sides
                for column in islice(
                    zip(*map(_questions, texts.to_pylist()), strict=True), 1 if is_evaluation else 3
                )
            )
            yield rows, [normalized(array, self.normalize) for array in arrays]

    def blocks(self, with_system: bool = False) -> Iterator[TextBlock]:
        """Unrelated conversations share a system prompt, so it must not make them alike."""
        but = () if with_system else INSTRUCTORS
        for rows, columns in self.text.blocks():
            texts = (spoken_text(column, but) for column in columns) if self.is_chat else columns
            yield rows, [normalized(column, self.normalize) for column in texts]
