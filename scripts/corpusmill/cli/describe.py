"""`corpusmill list` and `corpusmill show`."""

from datetime import datetime
from pathlib import Path

from corpusmill.formatting import indented, printable, setting, size, table
from corpusmill.report.summary import summary
from corpusmill.store.record import Record, all_accounts, stored_bytes, token_count
from corpusmill.store.room import room_taken
from loaders.errors import InputError
from loaders.format.manifest import MANIFEST, Manifest
from loaders.format.reference import check_local, last, tags, versions

MOST_INPUTS = 20


def datasets(store: Path) -> list[Path]:
    return [folder for folder in sorted(store.glob("*")) if versions(folder)]


def names(folder: Path) -> list[str]:
    """What else refers to a version: its tags, and "(last)" for the last build."""
    tagged = [name for name, version in tags(folder.parent).items() if version == folder.name]
    return [*tagged, *(["(last)"] if last(folder.parent) == folder.name else [])]


def listing(store: Path) -> list[str]:
    check_local(store)
    if not store.is_dir():
        raise InputError(f"There is no store at {store}. Name one, or run `corpusmill build`.")
    rows: list[list[str | int]] = []
    folders: list[Path] = []
    for dataset in [store] if versions(store) else datasets(store):
        of_dataset = [dataset.absolute() / version for version in versions(dataset)]
        folders += of_dataset
        entries = list(map(_entry, of_dataset))
        rows += [row for _, row in sorted(entries, key=lambda entry: entry[0])]
    if not rows:
        return [f"{store} holds no artifact yet. Run `corpusmill build`."]
    lines = table([["reference", "built", "rows", "tokens", "size", "tags"], *rows])
    if (taken := room_taken(folders)) < sum(room_taken([folder]) for folder in folders):
        lines.append(f"Versions share files, and take {size(taken)} together.")
    return lines


def _entry(folder: Path) -> tuple[float, list[str | int]]:
    reference, tagged = f"{folder.parent.name}@{folder.name}", ", ".join(names(folder))
    try:
        manifest = Manifest.read(folder)
    except InputError:
        # One bad version must not hide the others.
        return 0, [reference, "unreadable: run verify", "", "", "", tagged]
    built = (folder / MANIFEST).stat().st_mtime
    accounts = all_accounts(manifest)
    return built, [
        reference,
        f"{datetime.fromtimestamp(built):%Y-%m-%d %H:%M}",
        sum(account.kept for account in accounts),
        token_count(accounts),
        size(stored_bytes(manifest)),
        tagged,
    ]


def description(record: Record) -> list[str]:
    manifest, inputs = record.manifest, record.inputs()
    accounts: list[list[str | int]] = [["split", "corpus", "languages", "read", "dropped", "kept"]]
    for split, listed in manifest.splits.items():
        for a in listed:
            group = manifest.groups[a.group]
            counts = a.read, a.read - a.kept, a.kept
            accounts.append([split, group.corpus, "-".join(group.languages), *counts])
    sections = {
        "Warnings": list(map(printable, record.warnings)),
        "Artifact": table(
            [
                ["folder", str(record.folder)],
                ["tags", ", ".join(names(record.folder)) or "none"],
                ["size", size(stored_bytes(manifest))],
            ]
        ),
        "Corpora": table(accounts),
        "Segments": [
            f"{name}: {len(listed.files):,}" for name, listed in manifest.segments.items()
        ],
        "Vocabulary": [
            f"{name}: {len(record.tokenizer(columns[0])):,} ids"
            for name, columns in record.vocabularies().items()
        ],
        "Fields": [f"{x.name}: {x.type}" for x in manifest.row_schema.of_kind("field").values()],
        "Settings": [f"{key}: {setting(value)}" for key, value in record.settings().items()],
        "Inputs": table(
            [[i.use, size(i.bytes), i.blake3[:12], i.path] for i in inputs[:MOST_INPUTS]]
        ),
        "Libraries": [", ".join(" ".join(item) for item in record.recipe["libraries"].items())],
    }
    if len(inputs) > MOST_INPUTS:
        sections["Inputs"].append(f"and {len(inputs) - MOST_INPUTS:,} more, which --json lists")
    lines = [record.title, *summary(record.folder).splitlines()[1:]]
    for heading, body in sections.items():
        if body:
            lines += ["", heading, *indented(body)]
    return lines
