"""Find a dataset's inputs other than corpora: tokenizers, dictionaries and functions."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from corpusmill.config.corpora import BaseCorpus
from corpusmill.config.datasets import Dataset
from corpusmill.planning.files import existing_file
from corpusmill.planning.functions import locate_function
from corpusmill.planning.pretrained import locate_pretrained
from corpusmill.readers.base import Located
from corpusmill.tokenizers.config import ArtifactConfig, PretrainedConfig
from loaders.dictionary import notes_path
from loaders.errors import InputError
from loaders.format.checking import check_once
from loaders.format.manifest import MANIFEST, TOKENIZERS, Manifest, check_files
from loaders.format.reference import resolve


def locate_rule_files(
    dataset: Dataset, corpora: Mapping[str, BaseCorpus], base: Path, cache: Path
) -> Iterator[tuple[str, Located]]:
    """Yield each file that a rule names, with its config key."""
    for key, path in dataset.rule_files(corpora).items():
        yield key, Located({"file": existing_file(key, path, base, cache)})


def locate_resources(dataset: Dataset, base: Path, cache: Path) -> Iterator[tuple[str, Located]]:
    """Yield each tokenizer, dictionary, function and other artifact, with its config key."""
    for key, config in dataset.tokenizers.items():
        if isinstance(config, PretrainedConfig):
            yield key, locate_pretrained(key, config, base, cache)
        elif isinstance(config, ArtifactConfig):
            yield key, _artifact(key, config, base)
    for vocabulary in dataset.vocabularies:
        if vocabulary.dictionary and vocabulary.dictionary.path:
            key, name = f"{vocabulary.dictionary_key}.path", vocabulary.dictionary.path
            path = existing_file(key, name, base, cache, [notes_path(Path(name)).name])
            notes = {"notes": notes_path(path)} if notes_path(path).is_file() else {}
            yield vocabulary.dictionary_key, Located({"dictionary": path, **notes})
    for key, function in dataset.functions.items():
        yield key, locate_function(key, function, base, cache)
    for split, holdout in dataset.holdouts.items():
        if holdout.reference:
            yield f"holdout.{split}", _manifest(f"holdout.{split}.from", holdout.reference, base)


def _manifest(key: str, reference: str, base: Path) -> Located:
    """An artifact's manifest has the digests of all its files, and so stands for them."""
    try:
        folder = resolve(base / Path(reference).expanduser())
    except InputError as error:
        raise InputError(f"{key}: {error}") from None
    return Located({MANIFEST: folder / MANIFEST}, Manifest.read(folder).version)


def _artifact(key: str, config: ArtifactConfig, base: Path) -> Located:
    folder = resolve(base / Path(config.path).expanduser())
    manifest = Manifest.read(folder)
    check_files(folder, manifest, digests=False)
    names = manifest.tokenizers
    column = config.column or key.partition(".")[2]
    if column not in names and (config.column or len(set(names.values())) > 1):
        raise InputError(f"{key}: set `column` to one of {config.path}'s: {', '.join(names)}.")
    tokenizer = folder / TOKENIZERS / names.get(column, names[manifest.columns[0]])
    for name, stored in manifest.other_files.items():
        if (folder / name).is_relative_to(tokenizer):
            check_once(folder / name, stored)
    return Located({path.name: path for path in sorted(tokenizer.iterdir())}, manifest.version)
