"""Which files a split names, for each format."""

# ruff: noqa: PTH112, PTH113, PTH119, PTH120
import glob
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from corpusmill.config.corpora import Corpus, Download, HuggingFace, Leipzig, Lines, Parallel, Wmt
from corpusmill.readers import paths
from corpusmill.readers.base import Located, side_role
from corpusmill.readers.streams import bare
from loaders.errors import InputError

SENTENCES = "-sentences.txt"
WORDS = "-words.txt"


def locate(
    corpus: Corpus, split: str, langs: Sequence[str], base: Path, cache: Path
) -> list[Located]:
    """A split's local files in reading order. What must be fetched goes under `cache`, once."""
    try:
        found = list(_locate(corpus, split, langs, base, cache))
    except OSError as error:
        raise InputError(f"Cannot use {error.filename or cache}: {error.strerror}.") from None
    for name in corpus.fields:
        users: dict[Path, Located] = {}
        for located in (located for located in found if side_role(name) in located.files):
            if (
                other := users.setdefault(own := located.files[side_role(name)], located)
            ) != located:
                one, two = (next(iter(x.files.values())) for x in (other, located))
                raise InputError(
                    f"{own} would give the field {name!r} to both {one} and {two}. Give each a "
                    f"file of its own, such as {bare(str(one))}.{corpus.fields[name].suffix}."
                )
    return found


def _locate(
    corpus: Corpus, split: str, langs: Sequence[str], base: Path, cache: Path
) -> Iterator[Located]:
    if isinstance(corpus, HuggingFace):
        from corpusmill.readers.hub import snapshot

        yield from (snapshot(corpus, name, base, cache) for name in corpus.splits[split])
    elif isinstance(corpus, Parallel):
        for entry in corpus.splits[split]:
            if isinstance(entry, str):
                found = _by_prefix(entry, langs, base)
            else:
                named = (x.suffix for x in corpus.fields.values() if x.suffix in entry)
                found = _by_language(entry, split, [*langs, *named], base, cache)
            yield from (_with_side_files(corpus, located, langs) for located in found)
    elif isinstance(corpus, Wmt):
        for own in corpus.splits[split]:
            if isinstance(own, dict):
                yield from _by_language(own, split, langs, base, cache)
            elif isinstance(own, str) and not paths.is_xml(own):
                yield from _by_prefix(own, langs, base)
            else:
                yield from (Located({"data": Path(path)}) for path in _files(own, base, cache))
    elif isinstance(corpus, Lines) and corpus.fields:
        for place in corpus.splits[split]:
            # A glob may take in the fields' files too.
            texts = _files(place, base, cache)
            suffixes = [field.suffix for field in corpus.fields.values()]
            sides = {
                x for t in texts for s in suffixes for x in paths.side_names(t, s) if x != bare(t)
            }
            for path in (path for path in texts if bare(path) not in sides):
                yield _with_side_files(corpus, Located({"data": Path(path)}), ["data"])
    elif isinstance(corpus, Leipzig):
        for place in corpus.splits[split]:
            yield from _leipzig(_found(place, base, cache))
    else:
        for place in corpus.splits[split]:
            for path in _files(place, base, cache, folders=corpus.format == "documents"):
                yield Located({"data": Path(path)})


def _with_side_files(corpus: Lines | Parallel, located: Located, roles: Sequence[str]) -> Located:
    """The files of `roles`, then each field's: as the config names it, or one beside them."""
    files = {role: located.files[role] for role in roles}
    for name, field in corpus.fields.items():
        names = [x for role in roles for x in paths.side_names(str(files[role]), field.suffix)]
        found = sorted({path for x in names for path in paths.spellings(x)})
        found = [str(located.files[field.suffix])] if field.suffix in located.files else found
        if len(found) > 1:
            raise InputError(f"The field {name!r} may be in {' or in '.join(found)}. Remove one.")
        if not found:
            raise InputError(
                f"The field {name!r} needs the file {names[-1]}, plain or compressed. Put it "
                "there, with a line for each row, or correct the field's `from`."
            )
        files[side_role(name)] = Path(found[0])
    return Located(files)


def _found(place: str | Download, base: Path, cache: Path) -> list[str]:
    if isinstance(place, str):
        return paths.matches(place, base)
    from corpusmill.readers.downloads import fetch

    return [str(fetch(place, cache))]


def _files(place: str | Download, base: Path, cache: Path, *, folders: bool = False) -> list[str]:
    found = _found(place, base, cache)
    files: list[str] = []
    for path in found:
        if os.path.isfile(path):
            files.append(path)
        elif not os.path.isdir(path):
            raise InputError(f"{path} is a broken link or not a regular file. Name a saved file.")
        elif folders:
            files.extend(paths.below(path))
    if not files:
        cure = (
            "holds no files" if folders else "is a folder. Name its files, or a glob such as *.txt"
        )
        raise InputError(f"{found[0]} {cure}.")
    for path in files:
        if _is_tar(path):
            raise InputError(f"{path} is a tar archive. Unpack it and name the files.")
    return paths.ordered(files)


def _is_tar(path: str) -> bool:
    return bare(path).lower().endswith(".tar")


def _by_prefix(prefix: str, langs: Sequence[str], base: Path) -> Iterator[Located]:
    literal = paths.absolute(prefix, base)
    prefixes = [literal]
    if glob.has_magic(prefix) and not any(paths.spellings(f"{literal}.{x}") for x in langs):
        # A prefix that any one language has is wanted of them all, so no side goes missing unseen.
        prefixes = sorted(
            {
                bare(path).removesuffix(f".{lang}")
                for lang in langs
                for path in paths.globbed(f"{prefix}.{lang}", base)
            }
        )
    for start in prefixes or [literal]:
        files = {}
        for lang in langs:
            found = paths.ordered(paths.spellings(f"{start}.{lang}"))
            if not found:
                raise InputError(
                    f"{paths.missing(f'{start}.{lang}')} If the files do not end in their "
                    f"language, name each: {{{', '.join(f'{x}: PATH' for x in langs)}}}."
                )
            files[lang] = Path(found[0])
        yield Located(files)


def _by_language(
    sides: dict[str, tuple[str | Download, ...]],
    split: str,
    langs: Sequence[str],
    base: Path,
    cache: Path,
) -> Iterator[Located]:
    files = {}
    for lang in langs:
        if lang not in sides:
            raise InputError(f"The split `{split}` names no file for {lang}. Add `{lang}: PATH`.")
        files[lang] = [Path(path) for place in sides[lang] for path in _files(place, base, cache)]
    if len(set(map(len, files.values()))) > 1:
        counts = " but ".join(f"{len(x)} for {lang} (from {x[0]})" for lang, x in files.items())
        raise InputError(f"The split `{split}` needs as many files on each side, and has {counts}.")
    for together in zip(*files.values(), strict=True):
        yield Located(dict(zip(files, together, strict=True)))


def _leipzig(found: list[str]) -> Iterator[Located]:
    corpora = [corpus for path in found for corpus in _leipzig_corpora(path, named=len(found) == 1)]
    if not corpora:
        raise InputError(
            f"{found[0]} holds no Leipzig corpus: expected a file named *{SENTENCES}, "
            "folders that have one, or their .tar.gz."
        )
    # An archive that was unpacked where it lies is the same corpus twice.
    unpacked = {os.path.dirname(path) for path in corpora if not _is_tar(path)}
    unpacked |= {bare(path).removesuffix(SENTENCES) for path in corpora if not _is_tar(path)}
    corpora = [path for path in corpora if not (_is_tar(path) and bare(path)[:-4] in unpacked)]
    # By the corpus's name, which is the same packed and unpacked.
    for path in sorted(paths.ordered(corpora), key=_leipzig_name):
        words = paths.ordered(paths.spellings(bare(path).removesuffix(SENTENCES) + WORDS))
        yield Located({"data": Path(path)} | ({"words": Path(words[0])} if words else {}))


def _leipzig_corpora(path: str, *, named: bool) -> list[str]:
    if not os.path.isdir(path) and named:
        return [path]
    files = paths.below(path) if os.path.isdir(path) else [path]
    return [file for file in files if bare(file).endswith(SENTENCES) or _is_tar(file)]


def _leipzig_name(path: str) -> str:
    return os.path.basename(bare(path)).removesuffix(SENTENCES).removesuffix(".tar")
