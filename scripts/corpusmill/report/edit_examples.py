"""Examples of what each edit did, for `preview` and the report."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from corpusmill.edits.examples import example_lines
from corpusmill.edits.section import edits_of_all_text
from corpusmill.formatting import file_and_line
from corpusmill.report.text_sources import WorkText
from corpusmill.shards.text import EditExample
from corpusmill.store.built_in import project_folders
from corpusmill.store.record import Record
from loaders.text.edits.base import Edit


@dataclass(frozen=True)
class ShownChange:
    file: str
    line: int  # 0 where it is not known
    lang: str
    lines: tuple[str, ...]  # as a diff has them

    @classmethod
    def of(
        cls, example: EditExample, file: str, line: int, lang: str, chain: Sequence[Edit]
    ) -> "ShownChange":
        return cls(file, line, lang, tuple(example_lines(example, lang, chain)))


def change_lines(changes: Iterable[ShownChange]) -> Iterator[str]:
    for change in changes:
        yield f"  {file_and_line(change.file, change.line)}"
        yield from (f"    {line}" for line in change.lines)


def reported_changes(record: Record, limit: int) -> dict[str, list[ShownChange]]:
    """Return some by edit, of rows that were kept, if the work folder still has them.

    They are from before the hook, which may mask or drop anything. So with one there are none.
    """
    manifest = record.manifest
    if manifest.hook or not manifest.edits:
        return {}
    chain = edits_of_all_text(manifest)
    folders = [WorkText(record, x.work) for x in project_folders(record.folder)]

    def changes(work: WorkText, key: str) -> Iterator[ShownChange]:
        for example, group_number, file, line in work.edit_examples(key):
            group = manifest.groups[group_number]
            lang = group.langs[example.side]
            yield ShownChange.of(
                example, record.origin(group.corpus, file, lang), line, lang, chain
            )

    def first_found(key: str) -> list[ShownChange]:
        return next(filter(None, (list(islice(changes(x, key), limit)) for x in folders)), [])

    return {key: first_found(key) for key in manifest.edits}
