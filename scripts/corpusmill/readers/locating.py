"""Which files a split names, for each format."""

# ruff: noqa: PTH119, PTH120
import glob
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from corpusmill.config.corpora import Corpus, HuggingFace, Leipzig, Lines, Parallel, Wmt
from corpusmill.config.locations import Download, InArchive, Location
from corpusmill.errors import printable_errors
from corpusmill.readers import paths
from corpusmill.readers.archive_tree import ArchiveTree
from corpusmill.readers.archives import is_zip
from corpusmill.readers.base import Located, side_role
from corpusmill.readers.paths import Tree
from corpusmill.readers.streams import bare, is_tar, needs_member
from loaders.errors import InputError

SENTENCES = "-sentences.txt"
WORDS = "-words.txt"


def locate(
    corpus: Corpus, split: str, langs: Sequence[str], base: Path, cache: Path
) -> list[Located]:
    """A split's local files in reading order. What must be fetched goes under `cache`, once."""
    places = _Places(Tree(base), cache)
    try:
        with printable_errors():
            found = list(_locate(corpus, split, langs, places))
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
    return list(map(places.with_members, found)) if places.archives else found


def named_files(corpus: Corpus) -> Iterator[list[str]]:
    """Yield the paths, globs and folders of the config, each with its other possible names."""
    if isinstance(corpus, HuggingFace):
        yield [corpus.name]
        return
    has_side_files = isinstance(corpus, Lines | Parallel)
    suffixes = [field.suffix for field in corpus.fields.values() if has_side_files]
    for entry in (entry for entries in corpus.splits.values() for entry in entries):
        is_xml = isinstance(corpus, Wmt) and paths.is_xml(entry)
        if isinstance(corpus, Parallel | Wmt) and isinstance(entry, str) and not is_xml:
            texts = [f"{entry}.{lang}" for lang in corpus.langs]
            named: dict[str, tuple[Location, ...]] = {}
        else:
            named = entry if isinstance(entry, dict) else {"": (entry,)}
            texts = [path for side in named.values() for path in side if isinstance(path, str)]
        yield from ([path] for path in texts)
        yield from ([x.path] for side in named.values() for x in side if isinstance(x, InArchive))
        for suffix in (suffix for suffix in suffixes if texts and suffix not in named):
            yield [x for path in texts for x in reversed(paths.side_names(path, suffix))]


@dataclass
class _Places:
    """The file system, and the archives that a split has named."""

    disk: Tree
    cache: Path
    archives: dict[Path, ArchiveTree] = field(default_factory=dict)

    def names(self, place: Location) -> list[tuple[Tree, str]]:
        """What to look up, and where."""
        if isinstance(place, str):
            return [(self.disk, place)]
        if isinstance(place, InArchive):
            return [
                (self._archive(path), place.member)
                for path in paths.ordered(self.disk.matches(place.path))
            ]
        from corpusmill.readers.downloads import fetch

        path = str(fetch(place, self.cache))
        return [(self._archive(path), place.member) if place.member else (self.disk, path)]

    def _archive(self, name: str) -> ArchiveTree:
        if not self.disk.is_file(name):
            raise InputError(f"{name} is not an archive. Name its files, without `member`.")
        if (path := Path(name)) not in self.archives:
            self.archives[path] = ArchiveTree(path, self.cache)
        return self.archives[path]

    def tree_of(self, path: Path) -> Tree:
        parents = path.parents if self.archives else ()
        return next((self.archives[x] for x in parents if x in self.archives), self.disk)

    def with_members(self, located: Located) -> Located:
        trees = {role: self.tree_of(path) for role, path in located.files.items()}
        within = {role: x for role, x in trees.items() if isinstance(x, ArchiveTree)}
        return replace(
            located,
            files=located.files | {role: tree.archive for role, tree in within.items()},
            members={role: tree.member(located.files[role]) for role, tree in within.items()},
        )

    def refuse_archive(self, path: str) -> None:
        """For one that is named without `member`."""
        if self.disk.is_file(path) and (is_tar(path) or is_zip(path)):
            raise needs_member(path, self._archive(path).names)

    def files(self, place: Location, *, folders: bool = False) -> list[str]:
        return [x for tree, name in self.names(place) for x in self.found(tree, name, folders)]

    def found(self, tree: Tree, name: str, folders: bool = False) -> list[str]:
        found, files = tree.matches(name), list[str]()
        for path in found:
            if tree.is_file(path):
                files.append(path)
            elif not tree.is_folder(path):
                raise InputError(
                    f"{path} is a broken link or not a regular file. Name a saved file."
                )
            elif folders:
                files.extend(tree.below(path))
        if not files:
            cure = "is a folder. Name its files, or a glob such as *.txt"
            raise InputError(f"{found[0]} {'holds no files' if folders else cure}.")
        for path in filter(is_tar, files):
            self.refuse_archive(path)
        return paths.ordered(files)


def _locate(corpus: Corpus, split: str, langs: Sequence[str], places: _Places) -> Iterator[Located]:
    if isinstance(corpus, HuggingFace):
        from corpusmill.readers.hub import snapshot

        yield from (snapshot(corpus, x, places.disk, places.cache) for x in corpus.splits[split])
    elif isinstance(corpus, Parallel | Wmt):
        for entry in corpus.splits[split]:
            found = _sides(corpus, entry, split, langs, places)
            if isinstance(corpus, Parallel):
                found = (_with_side_files(corpus, located, langs, places) for located in found)
            yield from found
    elif isinstance(corpus, Lines) and corpus.fields:
        for place in corpus.splits[split]:
            # A glob may take in the fields' files too.
            texts = places.files(place)
            suffixes = [field.suffix for field in corpus.fields.values()]
            sides = {
                x for t in texts for s in suffixes for x in paths.side_names(t, s) if x != bare(t)
            }
            for path in (path for path in texts if bare(path) not in sides):
                yield _with_side_files(corpus, Located({"data": Path(path)}), ["data"], places)
    elif isinstance(corpus, Leipzig):
        for place in corpus.splits[split]:
            yield from (x for tree, name in places.names(place) for x in _leipzig(tree, name))
    else:
        for place in corpus.splits[split]:
            for path in places.files(place, folders=corpus.format in ("documents", "parquet")):
                yield Located({"data": Path(path)})


def _sides(
    corpus: Parallel | Wmt,
    entry: Location | Mapping[str, tuple[Location, ...]],
    split: str,
    langs: Sequence[str],
    places: _Places,
) -> Iterator[Located]:
    if isinstance(entry, Mapping):
        named = (x.suffix for x in corpus.fields.values() if x.suffix in entry)
        yield from _by_language(entry, split, [*langs, *named], places)
        return
    is_one_file = isinstance(entry, Download) and not entry.member
    for tree, name in places.names(entry):
        if isinstance(corpus, Wmt) and (is_one_file or paths.is_xml(name)):
            yield from (Located({"data": Path(path)}) for path in places.found(tree, name))
        else:
            yield from _by_prefix(tree, name, langs, places)


def _with_side_files(
    corpus: Lines | Parallel, located: Located, roles: Sequence[str], places: _Places
) -> Located:
    """The files of `roles`, then each field's: as the config names it, or one beside them."""
    files = {role: located.files[role] for role in roles}
    for name, own in corpus.fields.items():
        names = [x for role in roles for x in paths.side_names(str(files[role]), own.suffix)]
        found = sorted({path for x in names for path in places.tree_of(Path(x)).spellings(x)})
        found = [str(located.files[own.suffix])] if own.suffix in located.files else found
        if len(found) > 1:
            raise InputError(f"The field {name!r} may be in {' or in '.join(found)}. Remove one.")
        if not found:
            raise InputError(
                f"The field {name!r} needs the file {names[-1]}, plain or compressed. Put it "
                "there, with a line for each row, or correct the field's `from`."
            )
        files[side_role(name)] = Path(found[0])
    return Located(files)


def _by_prefix(tree: Tree, prefix: str, langs: Sequence[str], places: _Places) -> Iterator[Located]:
    literal = tree.absolute(prefix)
    prefixes = [literal]
    if glob.has_magic(prefix) and not any(tree.spellings(f"{literal}.{x}") for x in langs):
        # A prefix that any one language has is wanted of them all, so no side goes missing unseen.
        prefixes = sorted(
            {
                bare(path).removesuffix(f".{lang}")
                for lang in langs
                for path in tree.globbed(f"{prefix}.{lang}")
            }
        )
    for start in prefixes or [literal]:
        files = {}
        for lang in langs:
            found = paths.ordered(tree.spellings(f"{start}.{lang}"))
            if not found:
                places.refuse_archive(start)
                raise InputError(
                    f"{tree.missing(f'{start}.{lang}')} If the files do not end in their "
                    f"language, name each: {{{', '.join(f'{x}: PATH' for x in langs)}}}."
                )
            files[lang] = Path(found[0])
        yield Located(files)


def _by_language(
    sides: Mapping[str, tuple[Location, ...]], split: str, langs: Sequence[str], places: _Places
) -> Iterator[Located]:
    files = {}
    for lang in langs:
        if lang not in sides:
            raise InputError(f"The split `{split}` names no file for {lang}. Add `{lang}: PATH`.")
        files[lang] = [Path(path) for place in sides[lang] for path in places.files(place)]
    if len(set(map(len, files.values()))) > 1:
        counts = " but ".join(f"{len(x)} for {lang} (from {x[0]})" for lang, x in files.items())
        raise InputError(f"The split `{split}` needs as many files on each side, and has {counts}.")
    for together in zip(*files.values(), strict=True):
        yield Located(dict(zip(files, together, strict=True)))


def _leipzig(tree: Tree, name: str) -> Iterator[Located]:
    found = tree.matches(name)
    corpora = [x for path in found for x in _leipzig_corpora(tree, path, named=len(found) == 1)]
    if not corpora:
        raise InputError(
            f"{found[0]} holds no Leipzig corpus: expected a file named *{SENTENCES}, "
            "folders that have one, or their .tar.gz."
        )
    # An archive that was unpacked where it lies is the same corpus twice.
    unpacked = {os.path.dirname(path) for path in corpora if not is_tar(path)}
    unpacked |= {bare(path).removesuffix(SENTENCES) for path in corpora if not is_tar(path)}
    corpora = [path for path in corpora if not (is_tar(path) and bare(path)[:-4] in unpacked)]
    # By the corpus's name, which is the same packed and unpacked.
    for path in sorted(paths.ordered(corpora), key=_leipzig_name):
        words = paths.ordered(tree.spellings(bare(path).removesuffix(SENTENCES) + WORDS))
        yield Located({"data": Path(path)} | ({"words": Path(words[0])} if words else {}))


def _leipzig_corpora(tree: Tree, path: str, *, named: bool) -> list[str]:
    if not tree.is_folder(path) and named:
        return [path]
    files = tree.below(path) if tree.is_folder(path) else [path]
    return [file for file in files if bare(file).endswith(SENTENCES) or is_tar(file)]


def _leipzig_name(path: str) -> str:
    return os.path.basename(bare(path)).removesuffix(SENTENCES).removesuffix(".tar")
