"""The user's `preprocess` function, called the same way in the build and at inference."""

import inspect
import re
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from loaders.errors import InputError
from loaders.format.manifest import HOOK, HOOK_FOLDER
from loaders.format.schema import PROMPT, REJECTED, SOURCE, TARGET, TEXT
from loaders.text.conversation import Conversation
from loaders.text.conversation_forms import read_messages
from loaders.text.hook_imports import module_with_siblings
from loaders.text.preferences import for_each_answer

HOOK_ROLE = "hook"  # of the hook's own file; each of its other files has `hook/<relative path>`
PREPROCESS = "preprocess"
_REASON = re.compile(r"[\w-]{1,40}")  # an artifact stores it, so it has no room for a row's text


def noun(key: str) -> str:
    """Return what messages call the function under that config key."""
    return "hook" if key == PREPROCESS else "score"


@dataclass(frozen=True)
class NamedDrop:
    """The hook has dropped a row, and given its reason."""

    reason: str


@dataclass(frozen=True)
class Hook:
    path: Path
    function: Callable[..., Any]
    extras: frozenset[str]  # those of `split`, `corpus` and `fields` that the function declares
    with_files: bool = False
    key: str = PREPROCESS

    def call(self, *arguments: Any, **extras: Any) -> Any:
        try:
            return self.function(*arguments, **extras)
        except (Exception, SystemExit) as error:
            raise _raised(self.path, error, self.with_files, self.key) from error

    def apply(
        self,
        row: Mapping[str, str],
        langs: Sequence[str],
        split: str,
        corpus: str,
        fields: Mapping[str, Any],
        is_chat: bool = False,
    ) -> dict[str, str | None] | NamedDrop | None:
        """Return the text of each column of ids, given that of each side. None drops the row."""
        if REJECTED in row:
            about = langs[:-1], split, corpus, fields, is_chat
            return for_each_answer(row, lambda plain: self.apply(plain, *about))
        offered = {"split": split, "corpus": corpus, **({"fields": fields} if fields else {})}
        extras = {name: value for name, value in offered.items() if name in self.extras}
        conversation = Conversation.from_text(row[TEXT] if is_chat else "")
        messages = [message.to_json() for message in conversation.messages]
        result = self.call(*([messages] if is_chat else row.values()), *langs, **extras)
        is_pair = TARGET in row
        match result:
            case None:
                return None
            case {"drop": str() as reason} if len(result) == 1 and _REASON.fullmatch(reason):
                return NamedDrop(reason)
            case {"drop": _}:
                raise InputError(
                    f"The hook in {self.path} returned {result!r:.80}. To give a reason, return "
                    'just {"drop": NAME}, with up to 40 letters, digits, _ or - as the name.'
                )
            case list() if is_chat:
                return {
                    TEXT: conversation._replace(messages=tuple(read_messages(result))).to_text()
                }
            case str() if not is_pair and not is_chat:
                return {TEXT: result}
            case (str() | None as source, str() as target) if is_pair:
                return {SOURCE: source, TARGET: target}
            case (str() | None as source, str() as target, str() | None as prompt) if is_pair:
                return {SOURCE: source, TARGET: target, PROMPT: prompt}
        wanted = "(source, target) or (source, target, prompt)" if is_pair else "a string"
        wanted = "a list of messages" if is_chat else wanted
        raise InputError(
            f"The hook in {self.path} returned {result!r:.80}. Return {wanted}, or None to drop "
            "the row."
        )


def stored_names(roles: Iterable[str]) -> dict[str, str]:
    """Return where each file of a hook lies in an artifact, by role."""
    names = {role: HOOK_FOLDER + role.removeprefix(HOOK_ROLE) for role in roles}
    return names | {HOOK_ROLE: HOOK}


def load_hook(
    path: Path, function: str, *, with_files: bool = False, key: str = PREPROCESS
) -> Hook:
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
        raise _raised(path, error, with_files, key) from error
    found = getattr(module, function, None)
    if not callable(found):
        raise InputError(f"{path} has no function {function!r}. Correct `{key}`.")
    extras = frozenset({"split", "corpus", "fields"} & {*inspect.signature(found).parameters})
    return Hook(path, found, extras, with_files, key)


def _raised(path: Path, error: BaseException, with_files: bool, key: str) -> InputError:
    """Return the error, at the last line of the user's own code that it passed."""
    root = path.parent if with_files else path
    frames = traceback.extract_tb(error.__traceback__)
    lines = [
        f"{f.filename}, line {f.lineno}" for f in frames if Path(f.filename).is_relative_to(root)
    ]
    cure = f"Correct the {noun(key)}."
    if isinstance(error, ModuleNotFoundError):
        cure = f"Install the module or, if it is your own, list it in `{key}.files`."
    elif isinstance(error, FileNotFoundError):
        cure = f"List the file in `{key}.files`, and open it as Path(__file__).parent / NAME."
    where = lines[-1] if lines else path
    return InputError(f"{where}: the {noun(key)} raised {type(error).__name__}: {error}. {cure}")
