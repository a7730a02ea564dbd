"""Find the files of a pretrained tokenizer: in a folder, at an address, or on the hub."""

import json
import shutil
from collections.abc import Iterable
from pathlib import Path

from corpusmill.config.datasets import Dataset
from corpusmill.files import replace_text, replacing
from corpusmill.keys import short_digest
from corpusmill.planning.files import local_path, missing_file
from corpusmill.readers.base import Located
from corpusmill.store.template import TOOL_USE
from corpusmill.tokenizers.config import PretrainedConfig, TokenizerSides
from corpusmill.tokenizers.layouts import (
    ADDED_TOKENS,
    COMPANIONS,
    MODEL_CONFIG,
    SIDE_MODELS,
    TARGET_VOCAB,
    WITHOUT_JSON,
    family,
    stated,
)
from loaders.errors import InputError
from loaders.format.manifest import CHAT_TEMPLATE
from loaders.format.schema import TARGET
from loaders.text.engines import SENTENCEPIECE, TOKENIZER_JSON, VOCAB

# All that may be read of a pretrained tokenizer's folder.
_TOKENIZER_FILES = (
    TOKENIZER_JSON, *COMPANIONS, MODEL_CONFIG, *WITHOUT_JSON, CHAT_TEMPLATE, TOOL_USE
)  # fmt: skip


def with_model_sides(dataset: Dataset, base: Path, cache: Path) -> Dataset:
    """An OPUS-MT folder is a tokenizer for each side, though the config names it once."""
    config = dataset.tokenizer
    if not isinstance(config, PretrainedConfig) or not dataset.row_kind.is_pair:
        return dataset
    if not _all_files("tokenizer", config, base, cache).files.keys() & SIDE_MODELS.values():
        return dataset
    return dataset.model_copy(update={"tokenizer": TokenizerSides(source=config, target=config)})


def locate_pretrained(key: str, config: PretrainedConfig, base: Path, cache: Path) -> Located:
    found = _all_files(key, config, base, cache)
    files, side = dict(found.files), key.partition(".")[2]
    if not files.keys() & SIDE_MODELS.values():
        return found
    if side not in SIDE_MODELS:
        raise InputError(
            f"{key}: {config.path} has a model for each side of a pair, and this dataset has one "
            "column. Give it `pairs`, or name another tokenizer."
        )
    if SIDE_MODELS[side] not in files:
        raise InputError(f"{key}: {config.path} has no {SIDE_MODELS[side]}. Restore it.")
    if side == TARGET and stated(files).get("separate_vocabs"):
        if TARGET_VOCAB not in files:
            raise InputError(f"{key}: {config.path} has no {TARGET_VOCAB}. Restore it.")
        files[VOCAB] = files[TARGET_VOCAB]
    of_side = (SIDE_MODELS[side], VOCAB, ADDED_TOKENS, *COMPANIONS)
    return Located({name: files[name] for name in of_side if name in files}, found.revision)


def _all_files(key: str, config: PretrainedConfig, base: Path, cache: Path) -> Located:
    path = local_path(config.path, base, cache, _TOKENIZER_FILES)
    is_name = config.path.count("/") <= 1 and config.path[0] not in "./~"
    if is_name and not path.exists() and path.suffix not in (".json", ".model", ".spm"):
        return from_hub(config.path, config.revision, cache)
    if path.is_dir():
        return Located(_in_folder(path, f"{key}.path: {path}"))
    if not path.is_file():
        raise missing_file(f"{key}.path", config.path, path)
    if path.suffix != ".json":
        return Located({SENTENCEPIECE: path})
    beside = _present(path.parent, COMPANIONS) if path.name == TOKENIZER_JSON else {}
    return Located({TOKENIZER_JSON: path, **beside})


def _in_folder(folder: Path, name: str) -> dict[str, Path]:
    if (folder / TOKENIZER_JSON).is_file():
        return _present(folder, (TOKENIZER_JSON, *COMPANIONS))
    files = _present(folder, (*WITHOUT_JSON, *COMPANIONS))
    if not family(files):
        raise InputError(
            f"{name} has no {TOKENIZER_JSON}, nor the files of OPUS-MT, M2M-100 or mBART-50. "
            "Save one with save_pretrained(), or from an artifact with `corpusmill export REF "
            "--format tokenizer --out FOLDER`."
        )
    return files


def _present(folder: Path, names: Iterable[str]) -> dict[str, Path]:
    return {name: folder / name for name in names if (folder / name).is_file()}


def from_hub(name: str, revision: str | None, cache: Path) -> Located:
    """Fetched once: later builds in this work folder keep the revision, and need no network."""
    folder = cache / "tokenizers" / short_digest(json.dumps([name, revision]).encode())
    receipt = folder / "revision"
    if not receipt.is_file():
        replace_text(receipt, _download(name, revision, folder))
    return Located(_in_folder(folder, name), receipt.read_text())


def _download(name: str, revision: str | None, folder: Path) -> str:
    """The model's config is no input. It tells `transformers` which class to compare us with."""
    snapshot = None
    for file in (TOKENIZER_JSON, *COMPANIONS, MODEL_CONFIG, *WITHOUT_JSON):
        if file in WITHOUT_JSON and snapshot and (snapshot / TOKENIZER_JSON).is_file():
            break
        if path := hub_file(name, file, snapshot.name if snapshot else revision):
            snapshot = path.parent
    if snapshot is None:
        raise InputError(_hub_refusal(name, FileNotFoundError("no file of a tokenizer was found")))
    for path in (_in_folder(snapshot, name) | _present(snapshot, [MODEL_CONFIG])).values():
        with replacing(folder / path.name) as scratch:
            shutil.copyfile(path, scratch)
    return snapshot.name  # the commit


def hub_file(name: str, file: str, revision: str | None) -> Path | None:
    """None if the model has no such file. A mirror need not be able to list a model's files."""
    from huggingface_hub import constants, errors, hf_hub_download

    try:
        return Path(hf_hub_download(name, file, revision=revision))
    except errors.RemoteEntryNotFoundError:
        return None
    except Exception as error:  # the hub's, its HTTP client's, or the name's
        is_uncached = isinstance(error, errors.LocalEntryNotFoundError)
        if is_uncached and (constants.HF_HUB_OFFLINE or _status(error.__cause__) == 404):
            return None
        raise InputError(_hub_refusal(name, error)) from None


def _status(error: BaseException | None) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _hub_refusal(name: str, error: BaseException) -> str:
    # The library may wrap the hub's answer in an error that speaks only of its cache.
    answer = error.__cause__ if hasattr(error.__cause__, "response") else None
    refusal = error if hasattr(error, "response") else answer or error
    cure = "Check the name, the revision and the network."
    if _status(refusal) in (401, 403):
        cure = (
            "Check the name. If the model is gated or private, ask for access on its page, and "
            "run `hf auth login` or set HF_TOKEN."
        )
    reason = " ".join(str(refusal).split()).rstrip(".")
    return (
        f"The tokenizer {name!r} is not a local file, and Hugging Face did not give it: {reason}. "
        f"{cure}"
    )
