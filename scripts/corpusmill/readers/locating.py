"""Which files a split names: on the disk, in an archive, in a bucket or at a URL."""

import glob
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from corpusmill.config.corpora import FieldConfig
from corpusmill.config.locations import Download, InArchive, Location
from corpusmill.readers import paths
from corpusmill.readers.archive_tree import ArchiveTree
from corpusmill.readers.archives import is_zip
from corpusmill.readers.base import Located, side_role
from corpusmill.readers.paths import Tree
from corpusmill.readers.remote_tree import RemoteTree
from corpusmill.readers.streams import bare, is_tar, needs_member
from corpusmill.remote.addresses import Address, RemoteObject, is_remote
from corpusmill.remote.copies import fetch_if_little
from loaders.errors import InputError


@dataclass
class Places:
    """The file system, and the archives, buckets and repositories that a split has named."""

    disk: Tree
    cache: Path
    archives: dict[Path, ArchiveTree] = field(default_factory=dict)
    remotes: dict[str, RemoteTree] = field(default_factory=dict)  # by address

    def names(self, place: Location) -> list[tuple[Tree, str]]:
        """What to look up, and where."""
        if isinstance(place, str):
            return [self.name_in_tree(place)]
        if isinstance(place, InArchive):
            tree, name = self.name_in_tree(place.path)
            archives = paths.ordered(tree.matches(name))
            fetch_if_little(self.objects(map(Path, archives)))
            return [(self._archive(path), place.member) for path in archives]
        from corpusmill.readers.downloads import fetch

        path = str(fetch(place, self.cache))
        return [(self._archive(path), place.member) if place.member else (self.disk, path)]

    def name_in_tree(self, name: str) -> tuple[Tree, str]:
        """Return where a path or a remote address is looked up, and its name there."""
        if not is_remote(name):
            return self.disk, name
        address = Address.parse(name)
        if address.home not in self.remotes:
            self.remotes[address.home] = RemoteTree(address.home, self.cache)
        return self.remotes[address.home], address.key

    def objects(self, files: Iterable[Path]) -> dict[Path, RemoteObject]:
        """Return the object of each of the files that is remote."""
        return {
            path: found
            for path in files
            if isinstance(tree := self.tree_of(path), RemoteTree)
            and (found := tree.object(str(path)))
        }

    def with_objects(self, located: Located) -> Located:
        return replace(located, objects=self.objects(located.files.values()))

    def _archive(self, name: str) -> ArchiveTree:
        if not self.disk.is_file(name):
            raise InputError(f"{name} is not an archive. Name its files, without `member`.")
        if (path := Path(name)) not in self.archives:
            self.archives[path] = ArchiveTree(path, self.cache)
        return self.archives[path]

    def tree_of(self, path: Path) -> Tree:
        parents = path.parents if self.archives else ()
        trees: list[Tree] = [self.archives[x] for x in parents if x in self.archives]
        trees += (tree for tree in self.remotes.values() if str(path).startswith(tree.root))
        return trees[0] if trees else self.disk

    def with_members(self, located: Located) -> Located:
        trees = {role: self.tree_of(path) for role, path in located.files.items()}
        within = {role: x for role, x in trees.items() if isinstance(x, ArchiveTree)}
        return replace(
            located,
            files=located.files | {role: tree.archive for role, tree in within.items()},
            members={role: tree.member(located.files[role]) for role, tree in within.items()},
        )

    def refuse_archive(self, path: str) -> None:
        """Refuse the path if it is an archive. It was named without `member`."""
        if not (is_tar(path) or is_zip(path)):
            return
        fetch_if_little(self.objects([Path(path)]))
        if self.disk.is_file(path):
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


def local_names(places: Iterable[Location]) -> Iterator[list[str]]:
    """Yield the path of each of the places that is no URL, as `Format.named_files` does."""
    for place in places:
        if not isinstance(place, Download):
            yield [place if isinstance(place, str) else place.path]


def files_by_language(
    entry: Location | Mapping[str, tuple[Location, ...]], langs: Sequence[str]
) -> Mapping[str, tuple[Location, ...]]:
    """Return the places that a prefix, an archive or a mapping of a split stands for."""
    if isinstance(entry, Mapping):
        return entry
    return {lang: (f"{entry}.{lang}" if isinstance(entry, str) else entry,) for lang in langs}


def with_field_files(
    fields: Mapping[str, FieldConfig], located: Located, roles: Sequence[str], places: Places
) -> Located:
    """The files of `roles`, then each field's: as the config names it, or one beside them."""
    files = {role: located.files[role] for role in roles}
    for name, config in fields.items():
        names = [x for role in roles for x in paths.side_names(str(files[role]), config.suffix)]
        found = sorted({path for x in names for path in places.tree_of(Path(x)).spellings(x)})
        found = [str(located.files[config.suffix])] if config.suffix in located.files else found
        if len(found) > 1:
            raise InputError(f"The field {name!r} may be in {' or in '.join(found)}. Remove one.")
        if not found:
            raise InputError(
                f"The field {name!r} needs the file {names[-1]}, plain or compressed. Put it "
                "there, with a line for each row, or correct the field's `from`."
            )
        files[side_role(name)] = Path(found[0])
    return Located(files)


def by_prefix(tree: Tree, prefix: str, langs: Sequence[str], places: Places) -> Iterator[Located]:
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


def by_language(
    sides: Mapping[str, tuple[Location, ...]], split: str, langs: Sequence[str], places: Places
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


def refuse_shared_field_files(fields: Mapping[str, FieldConfig], found: Sequence[Located]) -> None:
    for name, config in fields.items():
        users: dict[Path, Located] = {}
        for located in (located for located in found if side_role(name) in located.files):
            path = located.files[side_role(name)]
            if (other := users.setdefault(path, located)) != located:
                one, two = (next(iter(x.files.values())) for x in (other, located))
                raise InputError(
                    f"{path} would give the field {name!r} to both {one} and {two}. Give each a "
                    f"file of its own, such as {bare(str(one))}.{config.suffix}."
                )
