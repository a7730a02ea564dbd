"""Find a dataset's inputs other than corpora: tokenizers, dictionaries and the hook."""

import glob
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from corpusmill.config.datasets import Dataset
from corpusmill.config.tokenizers import ArtifactConfig, PretrainedConfig
from corpusmill.files import replace_text, replacing
from corpusmill.keys import short_digest
from corpusmill.readers.base import Located
from loaders.dictionary import notes_path
from loaders.errors import InputError
from loaders.format.manifest import HOOK_WITH_FILES, TOKENIZERS, Manifest, check_files
from loaders.format.reference import resolve
from loaders.text.engines import SENTENCEPIECE, TOKENIZER_JSON
from loaders.text.hook import HOOK_ROLE

_COMPANIONS = ("special_tokens_map.json", "tokenizer_config.json")


def locate_resources(dataset: Dataset, base: Path, cache: Path) -> Iterator[tuple[str, Located]]:
    """Each with its config key."""
    for key, config in dataset.tokenizers.items():
        if isinstance(config, PretrainedConfig):
            yield key, _pretrained(key, config, base, cache)
        elif isinstance(config, ArtifactConfig):
            yield key, _artifact(key, config, base)
    for vocabulary in dataset.vocabularies:
        if vocabulary.dictionary and vocabulary.dictionary.path:
            path = _file(f"{vocabulary.dictionary_key}.path", vocabulary.dictionary.path, base)
            notes = {"notes": notes_path(path)} if notes_path(path).is_file() else {}
            yield vocabulary.dictionary_key, Located({"dictionary": path, **notes})
    if dataset.preprocess:
        yield "preprocess", _hook(dataset, base, cache)


def _hook(dataset: Dataset, base: Path, cache: Path) -> Located:
    hook = _file("preprocess", dataset.hook_path, base)
    folder = _normal(hook).parent
    files = {}
    for name in dataset.hook_files:
        for path in _hook_files(name, base, cache):
            if not path.is_relative_to(folder):
                raise InputError(
                    f"preprocess.files: {path} is outside the hook's folder, {folder}. Move or "
                    "link it there. Paths are relative to the config file."
                )
            if path == folder / Path(HOOK_WITH_FILES).name:
                raise InputError(f"preprocess.files: {path} has a name that is taken. Rename it.")
            files[f"{HOOK_ROLE}/{path.relative_to(folder).as_posix()}"] = path
    return Located({HOOK_ROLE: hook, **dict(sorted(files.items()))})


def _hook_files(name: str, base: Path, cache: Path) -> list[Path]:
    """A file, all that lies below a folder, or a glob's files."""
    path = _normal(base / Path(name).expanduser())
    if path.is_file():
        return [path]
    root, pattern = (path, "**") if path.is_dir() else (base, str(Path(name).expanduser()))
    matches = glob.glob(pattern, root_dir=root, recursive=True)  # noqa: PTH207 (skips hidden files)
    found = [_normal(root / match) for match in matches]
    work = _normal(cache).parent
    if work.is_relative_to(path) or any(file.is_relative_to(work) for file in found):
        raise InputError(
            f"preprocess.files: {name!r} takes in the work folder, {work}, which every build "
            "changes. Name only the hook's own files."
        )
    files = [file for file in found if file.is_file() and "__pycache__" not in file.parts]
    if not files:
        raise InputError(
            f"preprocess.files: there is no file at {path}. Paths are relative to the config file."
        )
    return files


def _normal(path: Path) -> Path:
    """Absolute and without `..`, but with its links, whose names the hook knows."""
    return Path(os.path.normpath(path.absolute()))


def _file(key: str, name: str, base: Path) -> Path:
    path = base / Path(name).expanduser()
    if not path.is_file():
        raise InputError(f"{key}: there is no file {path}. Paths are relative to the config file.")
    return path


def _pretrained(key: str, config: PretrainedConfig, base: Path, cache: Path) -> Located:
    path = base / Path(config.path).expanduser()
    is_name = config.path.count("/") <= 1 and config.path[0] not in "./~"
    if is_name and not path.exists() and path.suffix not in (".json", ".model", ".spm"):
        return from_hub(config.path, config.revision, cache)
    path = _file(f"{key}.path", str(path / TOKENIZER_JSON if path.is_dir() else path), base)
    if path.suffix != ".json":
        return Located({SENTENCEPIECE: path})
    beside = [path.with_name(name) for name in _COMPANIONS if path.name == TOKENIZER_JSON]
    return Located({TOKENIZER_JSON: path, **{file.name: file for file in beside if file.is_file()}})


def from_hub(name: str, revision: str | None, cache: Path) -> Located:
    """Fetched once: later builds in this work folder keep the revision, and need no network."""
    folder = cache / "tokenizers" / short_digest(json.dumps([name, revision]).encode())
    receipt = folder / "revision"
    if not receipt.is_file():
        replace_text(receipt, _download(name, revision, folder))
    files = {file: folder / file for file in (TOKENIZER_JSON, *_COMPANIONS)}
    return Located(
        {file: path for file, path in files.items() if path.is_file()}, receipt.read_text()
    )


def _download(name: str, revision: str | None, folder: Path) -> str:
    from huggingface_hub import snapshot_download

    files = [TOKENIZER_JSON, *_COMPANIONS]
    try:
        snapshot = Path(snapshot_download(name, revision=revision, allow_patterns=files))
    except Exception as error:  # the hub's, its HTTP client's, or the name's
        raise InputError(_hub_refusal(name, error)) from None
    if not (snapshot / TOKENIZER_JSON).is_file():
        raise InputError(f"{name} has no {TOKENIZER_JSON}. Save one with save_pretrained().")
    for file in filter(Path.is_file, map(snapshot.joinpath, files)):
        with replacing(folder / file.name) as scratch:
            shutil.copyfile(file, scratch)
    return snapshot.name  # the commit


def _hub_refusal(name: str, error: BaseException) -> str:
    # The library may wrap the hub's answer in an error that speaks only of its cache.
    answer = error.__cause__ if hasattr(error.__cause__, "response") else None
    refusal = error if hasattr(error, "response") else answer or error
    cure = "Check the name, the revision and the network."
    if getattr(getattr(refusal, "response", None), "status_code", None) in (401, 403):
        cure = (
            "Check the name. If the model is gated or private, ask for access on its page, and "
            "run `hf auth login` or set HF_TOKEN."
        )
    reason = " ".join(str(refusal).split()).rstrip(".")
    return (
        f"The tokenizer {name!r} is not a local file, and Hugging Face did not give it: {reason}. "
        f"{cure}"
    )


def _artifact(key: str, config: ArtifactConfig, base: Path) -> Located:
    folder = resolve(base / Path(config.path).expanduser())
    manifest = Manifest.read(folder)
    check_files(folder, manifest, digests=False)
    names = manifest.tokenizers
    column = config.column or key.partition(".")[2]
    if column not in names and (config.column or len(set(names.values())) > 1):
        raise InputError(f"{key}: set `column` to one of {config.path}'s: {', '.join(names)}.")
    tokenizer = folder / TOKENIZERS / names.get(column, names[manifest.columns[0]])
    return Located({path.name: path for path in sorted(tokenizer.iterdir())}, manifest.version)
