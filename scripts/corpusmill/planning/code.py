"""What a stage's result depends on besides its task: our code and the libraries that it uses."""

import ast
import json
import platform
import sys
import unicodedata
from collections.abc import Iterator
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path

from corpusmill.keys import short_digest
from corpusmill.user_cache import remembered

# Those that can change a result, by the name that code imports.
LIBRARIES = (
    "datasets",
    "fasttext",
    "fastwarc",
    "ftfy",
    "gigatoken",
    "jinja2",
    "langcodes",
    "numba",
    "numpy",
    "py3langid",
    "pyarrow",
    "resiliparse",
    "sentencepiece",
    "spacy",
    "tokenizers",
    "unicodedata",
    "xxhash",
)
_DISTRIBUTIONS = {"fasttext": "fasttext-community"}  # where pip knows one by another name

# Code that only some tasks of a stage run, by the word with which a task asks for it.
_OPTIONAL = {
    "sentencepiece": ("corpusmill.tokenizers.sentencepiece", "sentencepiece"),
    "spacy": ("spacy",),
    "tokenizers": (
        "corpusmill.tokenizers.huggingface",
        "corpusmill.tokenizers.bpe",
        "tokenizers",
        "gigatoken",
    ),
}
# These decide no output. They describe a task, whose values are in its key, or find files, or word
# a message. The order of the rules is in a task's own fields.
_NO_EFFECT = (
    "corpusmill.config.datasets",
    "corpusmill.config.load",
    "corpusmill.config.locations",
    "corpusmill.config.messages",
    "corpusmill.config.recipe",
    "corpusmill.config.whole",
    "corpusmill.edits.registry",
    "corpusmill.edits.section",
    "corpusmill.keys",
    "corpusmill.models",
    "corpusmill.readers.hub",
    "corpusmill.readers.locating",
    "corpusmill.rules.reasons",
    "corpusmill.rules.registry",
    "corpusmill.rules.sections",
    "corpusmill.shards.receipts",
)


@cache
def libraries() -> dict[str, str]:
    """The installed versions."""
    found = {"python": platform.python_version(), "unicodedata": unicodedata.unidata_version}
    for name in ("corpusmill", *LIBRARIES):
        try:
            found[name] = found.get(name) or version(_DISTRIBUTIONS.get(name, name))
        except PackageNotFoundError:
            continue
    return found


@cache
def code_key(uses: frozenset[str]) -> str:
    """Return a digest of some modules, of all of ours that they import, and of libraries' versions.

    `uses` holds those modules, and words of _OPTIONAL.
    """
    unused = [module for word in _OPTIONAL.keys() - uses for module in _OPTIONAL[word]]
    left_out = tuple(f"{module}." for module in (*_NO_EFFECT, *unused))
    pending = list(uses - _OPTIONAL.keys())
    seen: dict[str, str | None] = {}
    while pending:
        module = pending.pop()
        if module in seen or f"{module}.".startswith(left_out):
            continue
        if (package := module.partition(".")[0]) in LIBRARIES:
            seen[package] = libraries().get(package)
        elif package in ("corpusmill", "loaders") and (path := _source(module)):
            seen[module], imports = _scan(path)
            pending += imports
    return short_digest(json.dumps(seen, sort_keys=True).encode())


@cache
def _source(module: str) -> Path | None:
    package, *parts = module.split(".")
    spec = find_spec(package)
    assert spec and spec.origin
    path = Path(spec.origin).parent.joinpath(*parts)
    return next(filter(Path.is_file, (path / "__init__.py", path.with_suffix(".py"))), None)


@cache
def _scan(path: Path) -> tuple[str, list[str]]:
    """As `_parsed`, by way of the user's cache: parsing would be a quarter of a plan's time."""
    source = path.read_bytes()
    name = short_digest(_parser() + source)
    digest, imports = remembered(f"code/{name}", lambda: _parsed(source))
    return digest, imports


@cache
def _parser() -> bytes:
    """What decides `_parsed`, besides the source."""
    return b"%b\0%b\0" % (sys.version.encode(), Path(__file__).read_bytes())


def _parsed(source: bytes) -> tuple[str, list[str]]:
    """A digest of a module without its comments, docstrings and layout, and what it may import."""
    tree, imports = ast.parse(source), list[str]()
    for node in _statements(tree):
        match node:
            case ast.Import(names=names):
                imports += [alias.name for alias in names]
            case ast.ImportFrom(module=str(module), names=names):
                imports += [module, *(f"{module}.{alias.name}" for alias in names)]
    return short_digest(ast.dump(tree, annotate_fields=False).encode()), imports


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """All below `node`. On the way, it deletes the docstrings."""
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        if children := getattr(node, field, None):
            children[:] = [
                child
                for child in children
                if not (isinstance(child, ast.Expr) and isinstance(child.value, ast.Constant))
            ]
            for child in children:
                yield child
                yield from _statements(child)
