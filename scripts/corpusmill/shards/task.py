"""What the job that runs a task needs to know of it, beyond its key."""

from typing import ClassVar, Self

from corpusmill.config.base import Model


class Task(Model):
    # A job checks each input against its checksums first. Of these fields' inputs the stage reads
    # only a small part, which checks itself, so that its reading does not grow with the corpus.
    read_in_part: ClassVar[frozenset[str]] = frozenset()
    # Whether its inputs often have a new key but the old content, as all masks do when a file is
    # added. It then takes the output of the earlier task.
    is_reusable: ClassVar[bool] = False

    def narrowed(self) -> Self:
        """The same work, with only the inputs that turn out to be needed for it."""
        return self
