"""The user's `preprocess` function, called the same way in the build and at inference."""

import inspect
import sys
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from loaders.errors import InputError


@dataclass(frozen=True)
class Prepared:
    """A row as it goes to the tokenizers."""

    texts: tuple[str | None, ...]  # by column; only a source may be None
    prompt: str | None = None


@dataclass(frozen=True)
class Hook:
    path: Path
    function: Callable[..., Any]
    extras: frozenset[str]  # those of `split` and `corpus` that the function declares

    def apply(
        self, texts: Sequence[str | None], langs: Sequence[str], split: str, corpus: str
    ) -> Prepared | None:
        """None if the hook drops the row."""
        extras = {k: v for k, v in (("split", split), ("corpus", corpus)) if k in self.extras}
        try:
            result = self.function(*texts, *langs, **extras)
        except (Exception, SystemExit) as error:
            raise _raised(self.path, error) from error
        match result:
            case None:
                return None
            case str() if len(texts) == 1:
                return Prepared((result,))
            case (str() | None as source, str() as target) if len(texts) == 2:
                return Prepared((source, target))
            case (str() | None as source, str() as target, str() | None as p) if len(texts) == 2:
                return Prepared((source, target), p)
        wanted = "a string" if len(texts) == 1 else "(source, target) or (source, target, prompt)"
        raise InputError(
            f"The hook in {self.path} returned {result!r:.80}. Return {wanted}, or None to drop "
            "the row."
        )


def load_hook(path: Path, function: str) -> Hook:
    """Run the file and take its function. It leaves no __pycache__, even in an artifact."""
    module = ModuleType("corpusmill_hook")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses look their module up
    try:
        exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
    except (Exception, SystemExit) as error:
        raise _raised(path, error) from error
    found = getattr(module, function, None)
    if not callable(found):
        raise InputError(f"{path} has no function {function!r}. Correct `preprocess`.")
    return Hook(
        path, found, frozenset({"split", "corpus"} & {*inspect.signature(found).parameters})
    )


def _raised(path: Path, error: BaseException) -> InputError:
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
    where = f"{path}, line {lines[-1]}" if lines else path
    return InputError(
        f"{where}: the hook raised {type(error).__name__}: {error}. Correct the hook."
    )
