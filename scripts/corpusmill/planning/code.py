"""What a stage's result depends on besides its task: our code and the libraries it imports."""

import json
import platform
import re
import unicodedata
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path

from corpusmill.keys import short_digest

# Those that can change a result, by the name that code imports.
LIBRARIES = (
    "datasets",
    "gigatoken",
    "langcodes",
    "numpy",
    "py3langid",
    "pyarrow",
    "sentencepiece",
    "spacy",
    "tokenizers",
    "xxhash",
)

_IMPORT = re.compile(rb"^ *(?:from|import) ([\w.]+)", re.MULTILINE)


@cache
def libraries() -> dict[str, str]:
    """The installed versions."""
    found = {"python": platform.python_version(), "unicodedata": unicodedata.unidata_version}
    for name in ("corpusmill", *LIBRARIES):
        try:
            found[name] = version(name)
        except PackageNotFoundError:
            continue
    return found


@cache
def code_key(rule: str) -> str:
    """A digest of the stage, of all of ours that it imports, and of its libraries' versions."""
    seen: dict[str, str | None] = {}
    pending = [f"corpusmill.stages.{rule}"]
    while pending:
        if (module := pending.pop()) not in seen:
            seen[module], imports = _scan(module)
            pending += imports
    return short_digest(json.dumps(seen, sort_keys=True).encode())


@cache
def _scan(module: str) -> tuple[str | None, list[str]]:
    """A module's digest or version, and its imports. To import a package is to use all of it."""
    package, *parts = module.split(".")
    if package not in ("corpusmill", "loaders"):
        return libraries().get(package), []
    spec = find_spec(package)
    assert spec and spec.origin
    path = Path(spec.origin).parent.joinpath(*parts)
    files = sorted(path.glob("*.py")) if path.is_dir() else [path.with_suffix(".py")]
    source = b"".join(file.read_bytes() for file in files if file.is_file())
    return short_digest(source), [name.decode() for name in _IMPORT.findall(source)]
