"""From a config to recipes: find every input, fetch what is remote, and hash it all."""

import os
from collections.abc import Sequence
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import NamedTuple

from corpusmill.config.recipe import File, InputFiles, Recipe, SplitFiles
from corpusmill.config.whole import Config
from corpusmill.models import TRAIN
from corpusmill.planning.chat import locate_template
from corpusmill.planning.code import libraries
from corpusmill.planning.digests import by_stamp, check_fetched, hash_copies, hash_files
from corpusmill.planning.files import with_origins
from corpusmill.planning.plan import DOWNLOADS
from corpusmill.planning.pretrained import with_model_sides
from corpusmill.planning.resources import locate_resources, locate_rule_files
from corpusmill.readers import Located, locate
from corpusmill.remote.addresses import naming_objects
from loaders.errors import InputError

_FETCHES = 8  # at once


class _Request(NamedTuple):
    corpus: str
    langs: tuple[str, ...]
    with_train: bool


def split_order(split: str) -> tuple[bool, str]:
    """Train first, so that neither file numbers nor the version follow the config's order."""
    return split != TRAIN, split


def _refuse_repeats(split: Sequence[Located]) -> None:
    """Refuse files that a split finds twice, as by a name and a glob or through a link."""
    seen: dict[tuple[str, ...], Path] = {}
    for located in split:
        members = {role: member.name for role, member in located.members.items()}
        paths = [path / members.get(role, "") for role, path in located.files.items()]
        identity = tuple(map(os.path.realpath, paths))
        if identity in seen:
            also = "" if seen[identity] == paths[0] else f", also as {seen[identity]}"
            raise InputError(
                f"{paths[0]} is found twice{also}, so its rows would be there twice. Name it once. "
                "To see some rows more often, make them a corpus and give the loader `weights`."
            )
        seen[identity] = paths[0]


def _hashed(sources: Sequence[Located], work: Path, here: bool) -> dict[Path, File]:
    objects = {path: found for source in sources for path, found in source.objects.items()}
    copies = hash_copies(objects, work, here)
    local = {path for source in sources for path in source.files.values()} - objects.keys()
    hashed = hash_files(local, work, here)
    check_fetched(hashed.values(), work / DOWNLOADS)
    return hashed | copies


def _unread(sources: Sequence[Located]) -> dict[Path, File]:
    return {
        path: File.listed(path, source.objects[path]) if path in source.objects else by_stamp(path)
        for source in sources
        for path in source.files.values()
    }


def resolve(
    config: Config,
    names: Sequence[str],
    base: Path,
    work: Path,
    hash_here: bool,
    hash_corpora: bool = True,
) -> list[Recipe]:
    """Without `hash_corpora`, the recipes are good only for outputs that are not kept.

    It raises `MuchToFetchError` and, unless `hash_here`, `MuchToHashError` for what jobs should do.
    """
    with naming_objects(work / DOWNLOADS):
        return _recipes(config, names, base, work, hash_here, hash_corpora)


def _recipes(
    config: Config,
    names: Sequence[str],
    base: Path,
    work: Path,
    hash_here: bool,
    hash_corpora: bool,
) -> list[Recipe]:
    wanted: dict[str, dict[str, _Request]] = {name: {} for name in names}  # by dataset and corpus
    datasets, resources = {}, {}
    for name in names:
        dataset = config.datasets[name]
        groups = dataset.groups(config.corpora)
        for corpus in dataset.corpora:
            langs = {lang for group in groups if group.corpus == corpus for lang in group.langs}
            wanted[name][corpus] = _Request(corpus, tuple(sorted(langs)), True)
        for corpus in dataset.compared_corpora:
            every = tuple(sorted(config.corpora[corpus].languages))
            wanted[name][corpus] = _Request(corpus, every, False)
        try:
            datasets[name] = dataset = with_model_sides(dataset, base, work / DOWNLOADS)
            resources[name] = dict(locate_resources(dataset, base, work / DOWNLOADS))
            resources[name].update(
                locate_rule_files(dataset, config.corpora, base, work / DOWNLOADS)
            )
            if dataset.chat:
                resources[name]["chat"] = locate_template(
                    dataset, resources[name], base, work / DOWNLOADS
                )
        except InputError as error:
            raise InputError(f"datasets.{name}: {error}") from None

    def find(request: _Request) -> list[tuple[str, Located]]:
        corpus, found = config.corpora[request.corpus], list[tuple[str, Located]]()
        for split in sorted(corpus.splits, key=split_order):
            if split == TRAIN and not request.with_train:
                continue
            try:
                located = locate(corpus, split, request.langs, base, work / DOWNLOADS)
                _refuse_repeats(located)
                found += [(split, x) for x in located]
            except InputError as error:
                raise InputError(f"corpora.{request.corpus}.splits.{split}: {error}") from None
        return found

    requests = list(
        dict.fromkeys(request for by_corpus in wanted.values() for request in by_corpus.values())
    )
    with ThreadPool(_FETCHES) as pool:  # unlike an executor, it does not hold up Ctrl-C
        inputs = dict(zip(requests, pool.imap(find, requests), strict=True))
    of_corpora = [located for found in inputs.values() for _, located in found]
    of_datasets = [
        with_origins(located, work / DOWNLOADS)
        for by_key in resources.values()
        for located in by_key.values()
    ]
    if hash_corpora:
        hashed = _hashed([*of_datasets, *of_corpora], work, hash_here)
    else:
        hashed = _unread(of_corpora) | _hashed(of_datasets, work, hash_here)

    def files(located: Located) -> dict[str, File]:
        by_role = {role: hashed[path] for role, path in located.files.items()}
        members = located.members.items()
        return by_role | {
            role: by_role[role].model_copy(update={"member": x}) for role, x in members
        }

    return [
        Recipe(
            name=name,
            dataset=datasets[name],
            corpora={corpus: config.corpora[corpus] for corpus in wanted[name]},
            inputs={
                corpus: tuple(
                    SplitFiles(split=split, files=files(x), revision=x.revision)
                    for split, x in inputs[request]
                )
                for corpus, request in wanted[name].items()
            },
            resources={
                key: InputFiles(files=files(x), revision=x.revision)
                for key, x in resources[name].items()
            },
            libraries=libraries(),
        )
        for name in names
    ]
