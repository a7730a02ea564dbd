"""A data-bin folder, as `fairseq-preprocess` writes it."""

import shutil
from pathlib import Path

from corpusmill.export.indexed import runs_of, write_indexed
from corpusmill.export.left_out import left_out
from corpusmill.store.record import Record
from loaders.errors import InputError
from loaders.format.segments import open_rows
from loaders.tokenizer import DICTIONARY

ROLES = {"bos": 0, "pad": 1, "eos": 2, "unk": 3}


def write_fairseq(record: Record, out: Path) -> list[str]:
    manifest = record.manifest
    _check_roles(record)
    for name, content in _dictionaries(record).items():
        shutil.copyfile(content, out / name)
    for split, accounts in manifest.splits.items():
        rows, pairs = open_rows(record.folder, manifest, split), dict[tuple[str, ...], list[int]]()
        for account in (account for account in accounts if account.kept):
            pairs.setdefault(manifest.groups[account.group].langs, []).append(account.group)
        for langs, groups in pairs.items():
            for column, lang in zip(manifest.columns, langs, strict=True):
                name = split if column == "text" else f"{split}.{'-'.join(langs)}.{lang}"
                runs = runs_of(rows, column, groups)
                vocabulary = len(record.tokenizer(column))
                write_indexed(out / name, runs, ROLES["eos"], vocabulary, documents=False)
    return left_out(record)


def _check_roles(record: Record) -> None:
    for name, columns in record.vocabularies().items():
        tokenizer = record.tokenizer(columns[0])
        roles = {role: getattr(tokenizer.dictionary.special_ids, role) for role in ROLES}
        if roles != ROLES:
            found = ", ".join(
                f"{role} {'unset' if id is None else id}" for role, id in roles.items()
            )
            raise InputError(
                f"fairseq reads ids 0 to 3 as bos, pad, eos and unk, but in {record.title} "
                f"({name}) they are {found}. {_cure(record)}, and build again."
            )


def _cure(record: Record) -> str:
    settings = record.settings()
    keys = {key.partition(".")[0] for key in settings}
    if settings.get("tokenizer.type") == "artifact":
        return "Reuse the tokenizer of a dataset that has `dictionary: {min_count: 1}`"
    if "special_ids" not in keys:
        return "Set `dictionary: {min_count: 1}`"
    also = "" if "dictionary" in keys else ", set `dictionary: {min_count: 1}`"
    return f"Remove `special_ids`{also}"


def _dictionaries(record: Record) -> dict[str, Path]:
    """The file for each dictionary's name. fairseq has one per language, on whichever side."""
    files: dict[str, Path] = {}
    for group in record.manifest.groups:
        if len(set(group.langs)) < len(group.langs):
            raise InputError(
                f"fairseq names files by language, and both sides of {group.corpus} are "
                f"{group.langs[0]}. Give the sides different names in `langs` and `pairs`."
            )
        for column, lang in zip(record.manifest.columns, group.langs, strict=True):
            file = record.tokenizer(column).path / DICTIONARY
            known = files.setdefault("dict.txt" if column == "text" else f"dict.{lang}.txt", file)
            if known != file and known.read_bytes() != file.read_bytes():
                raise InputError(
                    f"fairseq has one dictionary for {lang}, but {record.title} numbers it in one "
                    "way as a source and in another as a target. Set one `tokenizer` and one "
                    "`dictionary` for both sides, and build again."
                )
    return files
