"""A recipe as an artifact records it: with no secret of a URL, and no absolute path."""

# ruff: noqa: PTH117, PTH120
import os
import re
from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import Any

from loaders.errors import hidden_url

Json = dict[str, Any]

# The config keys, each with the keys below it, under which text is a path.
_PATH_KEYS = re.compile(
    r"corpora/[^/]+/(name|splits/.*)"
    r"|dataset/((tokenizer|dictionary)/(\w+/)?path|(preprocess|scores)(/.*)?|chat/template)"
    r"|dataset/holdout/[^/]+/from"
    r"|(dataset|corpora/[^/]+)/clean/(block|language/model|keep/[^/]+/(not_)?in/(file|hosts))"
)
# A warning quotes a row as Python does, and then names its file in brackets.
_QUOTED_ROW = r"""(?<!\S)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?= \()"""


def with_hidden_urls(recipe: Json) -> Json:
    def hidden(key: str, text: str) -> str:
        return hidden_url(text) if key.endswith("/url") else text

    return recipe | {"corpora": _mapped(recipe["corpora"], "corpora", hidden)}


def with_relative_paths(recipe: Json, base: str | None = None) -> Json:
    """Return the recipe with each absolute path made relative to `base`, the config's folder.

    Where that is not known, paths start at the deepest folder that holds all the inputs.
    """
    folders = {os.path.dirname(x["path"]) for x in _files(recipe) if os.path.isabs(x["path"])}
    if not folders:
        return recipe
    start = base or os.path.commonpath(folders)
    inside, real_start = start.rstrip("/") + "/", os.path.realpath(start)

    def relative(path: str) -> str:
        if path.startswith(inside):
            return path.removeprefix(inside) or "."
        # From a folder that is a link, `..` leads to the parent of what it links to.
        return os.path.relpath(path, real_start) if os.path.isabs(path) else path

    def of_setting(key: str, text: str) -> str:
        return relative(text) if _PATH_KEYS.fullmatch(key) else text

    def of_file(key: str, text: str) -> str:
        return relative(text) if key.endswith("/path") else text

    changed = {key: _mapped(recipe[key], key, of_setting) for key in ("dataset", "corpora")}
    changed |= {key: _mapped(recipe[key], key, of_file) for key in ("inputs", "resources")}
    if warnings := recipe.get("warnings"):
        # A warning is free text, in which a path is known by its first folder.
        tops = {"".join(PurePath(folder).parts[:2]).rstrip("/") for folder in (*folders, start)}
        starts = "|".join(map(re.escape, [inside, *(f"{top}/" for top in tops)]))
        row_or_path = re.compile(rf"{_QUOTED_ROW}|(?<![^\s(])(?:{starts})[^\s,)]+")
        # A row starts with its quotation mark, and so `relative` leaves it as it is.
        changed["warnings"] = [row_or_path.sub(lambda x: relative(x[0]), text) for text in warnings]
    return recipe | changed


def _files(recipe: Json) -> Iterator[Json]:
    for sources in (recipe["resources"].values(), *recipe["inputs"].values()):
        for source in sources:
            yield from source["files"].values()


def _mapped(value: Any, key: str, change: Callable[[str, str], str]) -> Any:
    """Return a copy in which `change` has had each text, with the keys that lead to it."""
    if isinstance(value, dict):
        return {name: _mapped(item, f"{key}/{name}", change) for name, item in value.items()}
    if isinstance(value, list):
        return [_mapped(item, key, change) for item in value]
    return change(key, value) if isinstance(value, str) else value
