"""Where a shard's text was read, for messages."""

from corpusmill.config.corpora import Corpus
from corpusmill.config.recipe import InputFiles
from corpusmill.formatting import printable
from corpusmill.models import Model
from corpusmill.readers import FilePart, lines_before
from corpusmill.shards.text import FILE, LINE, TextShard


class TextOrigin(Model):
    corpus: Corpus
    sources: tuple[InputFiles, ...]  # by the text's file numbers
    part: FilePart

    def of_row(self, text: TextShard, row: int) -> str:
        """Its file and line. `text` is the shard as read."""
        table = text.read()
        files = self.sources[table[FILE][row].as_py()].checked()
        line = table[LINE][row].as_py() + lines_before(self.corpus, files, self.part)
        path = files.get("data") or files[text.columns[0]]
        return f"{printable(str(path))}, {self.corpus.unit} {line}"
