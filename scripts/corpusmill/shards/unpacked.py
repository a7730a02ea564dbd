"""A `Tokenizer` for a stage that encodes or decodes a little text, from a dictionary's zip."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from corpusmill.shards.tokenizer import TokenizerFile
from loaders.tokenizer import Tokenizer


@contextmanager
def unpacked(dictionary: str, output: Path) -> Iterator[Tokenizer]:
    """Its files lie beside the task's output for as long as it is in use."""
    with TemporaryDirectory(output.name, ".", output.parent) as folder:
        for name, content in TokenizerFile.files(dictionary).items():
            Path(folder, name).write_bytes(content)
        yield Tokenizer(folder)
