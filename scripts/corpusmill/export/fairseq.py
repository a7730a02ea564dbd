"""A data-bin folder, as `fairseq-preprocess` writes it."""

import shutil
from pathlib import Path

from corpusmill.export.indexed import runs_of, write_indexed
from corpusmill.export.left_out import check_all_is_learnt, left_out
from corpusmill.store.record import Record
from loaders.errors import InputError
from loaders.format.segments import open_rows
from loaders.tokenizer import DICTIONARY

ROLES = {"bos": 0, "pad": 1, "eos": 2, "unk": 3}


def write_fairseq(record: Record, out: Path, all_tokens: bool = False) -> list[str]:
    manifest = record.manifest
    if not all_tokens:
        check_all_is_learnt(record, "fairseq")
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
    return left_out(record, "EOS alone")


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
                f"({name}) they are {found}. {_cure(record, columns[0])}, and build again."
            )


def _cure(record: Record, column: str) -> str:
    settings = record.settings()

    def setting(key: str, name: str) -> object:
        """The value for this column, whether or not each side has its own."""
        return settings.get(f"{key}.{column}.{name}", settings.get(f"{key}.{name}"))

    kind = setting("tokenizer", "type")
    if kind == "artifact":
        return "Reuse the tokenizer of a dataset that can be exported to fairseq"
    has_dictionary = setting("dictionary", "path") or setting("dictionary", "min_count") is not None
    if kind != "pretrained" and not has_dictionary:
        return "Set `special_ids: {bos: 0, pad: 1, eos: 2, unk: 3}`"
    has_roles = any(key.startswith("special_ids.") for key in settings)
    if has_dictionary and has_roles:
        return "Remove `special_ids`"
    # A higher count would leave out the pieces that `train` lacks, the bytes among them.
    cure = "Given ids cannot move, so number them anew with `dictionary: {min_count: 0}`"
    return f"{cure}, remove `special_ids`" if has_roles else cure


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
