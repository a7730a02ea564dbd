"""The user's `preprocess` function, called the same way in the build and at inference."""

import inspect
import sys
import traceback
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from loaders.errors import InputError
from loaders.hook_imports import module_with_siblings
from loaders.manifest import HOOK, HOOK_FOLDER, HOOK_WITH_FILES

HOOK_ROLE = "hook"  # of the hook's own file; each of its other files has `hook/<relative path>`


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
    with_files: bool = False

    def apply(
        self, texts: Sequence[str | None], langs: Sequence[str], split: str, corpus: str
    ) -> Prepared | None:
        """None if the hook drops the row."""
        extras = {k: v for k, v in (("split", split), ("corpus", corpus)) if k in self.extras}
        try:
            result = self.function(*texts, *langs, **extras)
        except (Exception, SystemExit) as error:
            raise _raised(self.path, error, self.with_files) from error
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


def stored_names(roles: Iterable[str]) -> dict[str, str]:
    """Where each file of the `preprocess` resource lies in an artifact, by role.

    A hook with files gets a folder. There is then no hook.py, so a release that knows of no such
    files reads the rows, and cannot run the hook without them. The format's number stays.
    """
    names = {role: HOOK_FOLDER + role.removeprefix(HOOK_ROLE) for role in roles}
    return names | {HOOK_ROLE: HOOK_WITH_FILES if len(names) > 1 else HOOK}


def load_hook(path: Path, function: str, *, with_files: bool = False) -> Hook:
    """Run the file and take its function. It leaves no __pycache__, even in an artifact.

    `with_files` lets it import from its folder, which must then last as long as the hook is used.
    The working folder is not changed, as other threads depend on it.
    """
    path = path.absolute()
    module = module_with_siblings(path) if with_files else ModuleType("corpusmill_hook")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses look their module up
    try:
        exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
    except (Exception, SystemExit) as error:
        raise _raised(path, error, with_files) from error
    found = getattr(module, function, None)
    if not callable(found):
        raise InputError(f"{path} has no function {function!r}. Correct `preprocess`.")
    extras = frozenset({"split", "corpus"} & {*inspect.signature(found).parameters})
    return Hook(path, found, extras, with_files)


def _raised(path: Path, error: BaseException, with_files: bool) -> InputError:
    """The error, at the last line of the user's own code that it passed."""
    own = path.parent if with_files else path
    frames = traceback.extract_tb(error.__traceback__)
    lines = [
        f"{f.filename}, line {f.lineno}" for f in frames if Path(f.filename).is_relative_to(own)
    ]
    cure = "Correct the hook."
    if isinstance(error, ModuleNotFoundError):
        cure = "Install the module or, if it is your own, list it in `preprocess.files`."
    elif isinstance(error, FileNotFoundError):
        cure = "List the file in `preprocess.files`, and open it as Path(__file__).parent / NAME."
    where = lines[-1] if lines else path
    return InputError(f"{where}: the hook raised {type(error).__name__}: {error}. {cure}")
