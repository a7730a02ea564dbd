"""The files in which other tools than fairseq list their tokens."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from loaders.errors import InputError

BY_ID = (".json", ".yml", ".yaml")
_OPENNMT = ("<unk>", "<blank>", "<s>", "</s>")  # it numbers these first, and does not list them
_NUMBER = re.compile(r"-?\d+(\.\d*)?(e[-+]?\d+)?")


def is_tabbed(line: str) -> bool:
    """A dict.txt may have a tab within a token, but a space before its count."""
    _, tab, number = line.rstrip().rpartition("\t")
    return bool(tab and _NUMBER.fullmatch(number))


def tabbed(lines: Sequence[str], path: object) -> tuple[list[str], list[int]]:
    """Return tokens and counts, by id, of OpenNMT's vocabulary or SentencePiece's .vocab."""
    entries: dict[str, str] = {}
    for number, line in enumerate(lines, 1):
        token, _, value = line.rstrip().rpartition("\t")
        if not (token and is_tabbed(line)):
            raise InputError(
                f"{path}, line {number}: {line[:60]!r} is not a token, a tab and a number, as "
                "line 1 is. Correct it."
            )
        if token in entries:
            raise InputError(
                f"{path}, line {number}: {token!r} already has an id. Delete the line."
            )
        entries[token] = value
    # SentencePiece lists all its pieces, each with a score, and those of real ones are negative.
    if not all(value.isdecimal() for value in entries.values()):
        return list(entries), [0] * len(entries)
    tokens = list(dict.fromkeys([*_OPENNMT, *entries]))
    return tokens, [int(entries.get(token, 0)) for token in tokens]


def by_id(text: str, path: Path) -> list[str]:
    """Return the tokens of Marian's JSON or YAML, which gives each its id."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    try:  # without types, so that `no` and `1.0` are tokens
        ids = json.loads(text) if path.suffix.lower() == ".json" else YAML(typ="base").load(text)
    except (ValueError, YAMLError, RecursionError) as error:
        fault = " ".join(str(error).split())[:200]
        raise InputError(f"{path} cannot be parsed ({fault}). Correct it.") from None
    if not isinstance(ids, dict) or not all(str(id).isdecimal() for id in ids.values()):
        raise InputError(f"{path} is not a mapping of each token to its id. Name a vocabulary.")
    tokens = {int(id): token for token, id in ids.items()}
    if gaps := set(range(len(ids))) - tokens.keys():
        raise InputError(
            f"{path} gives no token the id {min(gaps)}. Number them from 0, each id once."
        )
    return [tokens[id] for id in range(len(ids))]
