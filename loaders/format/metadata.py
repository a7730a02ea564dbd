"""What an experiment tracker should know of an artifact, as one flat dict."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from loaders.format.manifest import Manifest
from loaders.tokenizer import Tokenizer

Scalar = str | int | float | bool


def flat_metadata(
    manifest: Manifest, recipe: dict[str, Any], tokenizers: Mapping[str, Tokenizer]
) -> dict[str, Scalar]:
    nested = {
        "dataset": recipe["name"],
        "version": manifest.version,
        "vocab_size": {column: len(tokenizer) for column, tokenizer in tokenizers.items()},
        "splits": {
            split: {
                "read": sum(account.read for account in accounts),
                "rows": sum(account.kept for account in accounts),
                "dropped": sum(sum(account.dropped.values()) for account in accounts),
                "tokens": {c: sum(a.tokens[c] for a in accounts) for c in manifest.columns},
                "unknown": {c: sum(a.unknown[c] for a in accounts) for c in manifest.columns},
            }
            for split, accounts in manifest.splits.items()
        },
        "corpora": manifest.statistics,
        "settings": recipe["dataset"],
    }
    # Trackers take no lists.
    return {
        key: value if isinstance(value, Scalar) else json.dumps(value, ensure_ascii=False)
        for key, value in flattened(nested).items()
    }


class Credit(NamedTuple):
    """What the config says of a corpus's terms and authors. None is what it leaves out."""

    license: str | None
    citation: str | None


def corpus_credits(recipe: Mapping[str, Any]) -> dict[str, Credit]:
    """Return each corpus's licence and citation, by its name."""
    corpora = recipe["corpora"].items()
    return {name: Credit(x.get("license"), x.get("citation")) for name, x in corpora}


def input_path(recipe: Mapping[str, Any], corpus: str, file: int, lang: str) -> str:
    files = recipe["inputs"][corpus][file]["files"]
    return input_name(files.get(lang, next(iter(files.values()))))


def input_name(file: Mapping[str, Any]) -> str:
    """A remote file goes by its address, and a member's path leads through its archive."""
    path: str = file["origin"]["url"] if file.get("origin") else file["path"]
    return f"{path}/{file['member']['name']}" if file["member"] else path


def flattened(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return the values by dotted key, without what is unset: None and empty lists."""
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        if isinstance(value, Mapping):
            flat |= flattened(value, f"{prefix}{key}.")
        elif value is not None and value != []:
            flat[prefix + key] = value
    return flat
