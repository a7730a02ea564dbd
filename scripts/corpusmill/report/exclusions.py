"""The rows that a `not_in` names. A report does not quote them, whichever rule dropped them."""

from contextlib import suppress
from typing import Any

import pyarrow as pa

from corpusmill.config.recipe import File
from corpusmill.formatting import counted
from corpusmill.matching.value_lists import ListKind, ValueList
from corpusmill.models import TRAIN
from corpusmill.report.shown import ShownRow
from corpusmill.shards.text import FIELD_TYPES
from corpusmill.store.built_in import project_folders
from corpusmill.store.record import Record, keep_conditions
from loaders.errors import InputError


class Exclusions:
    def __init__(self, record: Record) -> None:
        self._record = record
        self._lists: dict[str, ValueList | None] = {}  # by the key of a resource

    def why_unquoted(self, row: ShownRow) -> str:
        """Return nothing for a row that may be quoted."""
        for name, condition in keep_conditions(self._record.recipe, row.corpus).items():
            value, listed = row.fields.get(name), condition.get("not_in")
            if value is None or not listed:
                continue
            if not isinstance(listed, dict):
                is_listed = value in listed
            elif not row.reason and row.split == TRAIN:  # it was kept, and so is on no list
                is_listed = False
            elif values := self._list(row.corpus, name, listed):
                field = self._record.manifest.row_schema.of_kind("field")[name]
                is_listed = bool(values.has(pa.array([value], FIELD_TYPES[field.type]))[0])
            else:
                return f"not quoted, as the list of keep.{name}.not_in is not at hand"
            if is_listed:
                return f"not quoted, as its {name} is under not_in"
        return ""

    def _list(self, corpus: str, name: str, listed: dict[str, Any]) -> ValueList | None:
        resources, key = self._record.recipe["resources"], f"clean.keep.{name}.not_in"
        key = f"corpora.{corpus}.{key}" if f"corpora.{corpus}.{key}" in resources else key
        field = self._record.manifest.row_schema.of_kind("field")[name]
        kind: ListKind = "hosts" if listed.get("hosts") else field.type or "text"
        if (cached := f"{key} {kind}") not in self._lists:
            (file,) = resources[key]["files"].values()
            self._lists[cached] = self._read(File.model_validate(file), kind)
        return self._lists[cached]

    def _read(self, file: File, kind: ListKind) -> ValueList | None:
        """Return None unless the file still has its recorded digest."""
        for project in project_folders(self._record.folder):
            with suppress(InputError, OSError):
                return ValueList.of_file(file.starting_at(project.base).checked(), kind)
        return None


def with_counted_exclusions(settings: dict[str, Any]) -> dict[str, Any]:
    """Return the settings with a count in place of each `not_in`, whose values may name people."""
    return {
        key: counted(len(value), "value") if key.endswith(".not_in") else value
        for key, value in settings.items()
    }
