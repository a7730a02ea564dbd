"""Let a hook import the modules beside it, and keep them apart from all others of the same name.

`sys.path` is left alone. Each loaded hook gets a package of its own, and its `import rules` means
`import corpusmill_hook_<number>.rules`. That holds in the modules that it imports too, and in any
thread, as it is their `__import__` that does it.
"""

import builtins
import inspect
import sys
from collections.abc import Sequence
from importlib.machinery import (
    EXTENSION_SUFFIXES,
    SOURCE_SUFFIXES,
    ExtensionFileLoader,
    FileFinder,
    ModuleSpec,
    SourceFileLoader,
)
from importlib.util import module_from_spec
from itertools import count
from pathlib import Path
from types import ModuleType
from typing import Any

_PREFIX = "corpusmill_hook_"
_numbers = count()


def module_with_siblings(path: Path) -> ModuleType:
    """Return an empty module for the file at `path`, whose imports look in its folder first."""
    folder, name = path.absolute().parent, f"{_PREFIX}{next(_numbers)}"
    sources = [file for file in folder.rglob("*") if inspect.getmodulename(file)]
    siblings = {file.relative_to(folder).parts[0].partition(".")[0] for file in sources}

    def import_(
        wanted: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        top = wanted.partition(".")[0]
        if level or top not in siblings:
            return builtins.__import__(wanted, globals, locals, fromlist, level)
        module = builtins.__import__(f"{name}.{wanted}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{name}.{top}"]

    own_builtins = {**vars(builtins), "__import__": import_}
    package = sys.modules[name] = module_from_spec(ModuleSpec(name, None, is_package=True))
    vars(package).update(__path__=[str(folder)], __builtins__=own_builtins)
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
    module = ModuleType(f"{name}.{path.stem}")
    vars(module).update(__package__=name, __builtins__=own_builtins)
    return module


class _SiblingLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        """Run the module from its source alone, so that no __pycache__ is read or written."""
        package = sys.modules[self.name.partition(".")[0]]
        vars(module)["__builtins__"] = vars(package)["__builtins__"]
        exec(self.source_to_code(self.get_data(self.path), self.path), vars(module))


class _SiblingFinder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not (path and name.startswith(_PREFIX)):
            return None
        kinds = (ExtensionFileLoader, EXTENSION_SUFFIXES), (_SiblingLoader, SOURCE_SUFFIXES)
        return FileFinder(path[0], *kinds).find_spec(name, target)


_FINDER = _SiblingFinder()
