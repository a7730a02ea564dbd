"""A `Tokenizer` for a stage that encodes or decodes a little text, from a dictionary's zip."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from corpusmill.files import scratch_folder
from corpusmill.shards.tokenizer import TokenizerFile
from loaders.tokenizer import Tokenizer


@contextmanager
def unpacked(dictionary: str, output: Path) -> Iterator[Tokenizer]:
    """Its files lie beside the task's output for as long as it is in use."""
    with scratch_folder(output) as folder:
        for name, content in TokenizerFile.files(dictionary).items():
            (folder / name).write_bytes(content)
        yield Tokenizer(folder)
