"""Line-aligned files of the text that was tokenized, as Marian and OpusTrainer read them."""

import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from corpusmill.export.left_out import left_out
from corpusmill.export.tables import tables
from corpusmill.export.tokenizers import StoredTokenizer
from corpusmill.formatting import counted
from corpusmill.store.record import Record
from loaders.artifact import Artifact
from loaders.errors import InputError
from loaders.format.manifest import Group
from loaders.format.schema import prefixed
from loaders.split import Split


def write_text(record: Record, out: Path, tags: bool = False) -> list[str]:
    artifact, manifest = Artifact(record.folder), record.manifest
    tokenizers = [StoredTokenizer(record, [column]) for column in manifest.columns]
    splits = [_SplitText(record, split, tokenizers, tags) for split in artifact.values()]
    for split in splits:
        split.check()
    for split in splits:
        split.write(out)
    notes = left_out(record, "an empty line")
    if not tags and any(any(group.prefixes) for group in manifest.groups):
        notes.append("The rows' tags are left out. --tags writes them.")
    return notes


@dataclass(frozen=True)
class _SplitText:
    record: Record
    split: Split
    tokenizers: Sequence[StoredTokenizer]  # by side
    with_tags: bool

    @property
    def _is_framed(self) -> bool:
        """Whether a template made the text that was tokenized, which is then never stored."""
        return self.record.manifest.row_schema.is_chat or "template" in self.record.settings()

    @property
    def _is_stored(self) -> bool:
        """Whether the split stores the text that was tokenized, or else it must be decoded."""
        is_before_hook = self.record.manifest.has_unhooked_text
        return bool(self.split.rows.text) and not (is_before_hook or self._is_framed)

    @property
    def _files(self) -> dict[tuple[str, ...], list[Group]]:
        """The groups whose rows are joined in the files of each pair or language."""
        manifest, files = self.record.manifest, dict[tuple[str, ...], list[Group]]()
        for account in manifest.splits[self.split.name]:
            group = manifest.groups[account.group]
            files.setdefault(group.langs, []).append(group)
        return files

    def check(self) -> None:
        """Refuse to write what would have lost something."""
        title = f"{self.split.name} of {self.record.title}"
        for first, *others in self._files.values():
            other = next((group for group in others if group.prefixes != first.prefixes), None)
            if other and not self.with_tags:
                raise InputError(
                    f"In {title}, only their tags tell the rows of {first.corpus} from those of "
                    f"{other.corpus}, and one file holds both. Pass --tags."
                )
        if self._is_stored:
            return
        cure = "Use --format parquet" if self._is_framed else "Build with `keep_text: true`"
        accounts = self.record.manifest.splits[self.split.name]
        for side, tokenizer in zip(self.split.columns, self.tokenizers, strict=True):
            if unknown := sum(account.unknown[side] for account in accounts):
                fault = f"they have {counted(unknown, 'unknown token')}"
            elif not tokenizer.keeps_text:
                fault = "its tokenizer changes case, spacing or characters"
            else:
                continue
            raise InputError(
                f"The text of {title} would have to be decoded from its ids, but {fault}. {cure}."
            )

    def write(self, out: Path) -> None:
        for langs, groups in self._files.items():
            pair = langs if self.split.rows.schema.is_pair else None
            start = f"{self.split.name}.{'-'.join(pair)}" if pair else self.split.name
            ends = langs if len(set(langs)) == len(langs) else self.split.columns
            with ExitStack() as stack:
                files = [stack.enter_context((out / f"{start}.{x}").open("wb")) for x in ends]
                for group in groups:
                    rows = self.split.select(pair=pair, corpus=group.corpus)
                    for table in tables(rows, decoded=not self._is_stored):
                        for side, file in enumerate(files):
                            file.writelines(self._lines(table, group, side))

    def _lines(self, table: pa.Table, group: Group, side: int) -> Iterator[bytes]:
        tags = group.prefixes[side] if self.with_tags else ()
        for row, text in enumerate(self._texts(table, group, side)):
            line = "" if text is None else " ".join([*tags, text])
            if "\n" in line or "\r" in line:
                file, lang = table["file"][row].as_py(), group.langs[side]
                raise InputError(
                    f"The row from {self.split.file_path(group.corpus, file, lang)}, line "
                    f"{table['line'][row].as_py()}, has a line break, so it would become several "
                    "lines. Use --format parquet, which keeps each row whole."
                )
            yield f"{line}\n".encode()

    def _texts(self, table: pa.Table, group: Group, side: int) -> list[str | None]:
        """What was tokenized for each row, and None for a row that lacks this side."""
        column, tokenizer = self.split.columns[side], self.tokenizers[side]
        ids, texts = table[prefixed(column, "ids")], table[prefixed(column, "text")].to_pylist()
        if not self._is_stored:  # the table has decoded them
            return list(texts)
        prefix, form = group.texts[side] if group.texts else "", tokenizer.engine.settings.normalize
        texts = [prefix + text for text in texts]
        if form:
            texts = [unicodedata.normalize(form, text) for text in texts]
        present = ids.is_valid().to_pylist()
        return [text if has_side else None for text, has_side in zip(texts, present, strict=True)]
