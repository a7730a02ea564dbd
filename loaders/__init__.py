"""What training imports: artifacts, their splits, and loaders of batches.

Names load on first use, because build jobs import this package and must not pay for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from loaders.artifact import Artifact, load
    from loaders.causal_loader import CausalLoader
    from loaders.collating import collate
    from loaders.dictionary import Dictionary
    from loaders.errors import InputError
    from loaders.masked_loader import MaskedLoader
    from loaders.mix import Mix
    from loaders.packed_loader import PackedLoader
    from loaders.pair_loader import PairLoader
    from loaders.preference_loader import PreferenceLoader
    from loaders.split import Split
    from loaders.tokenizer import Tokenizer
    from loaders.window_loader import WindowLoader

__all__ = [
    "Artifact",
    "CausalLoader",
    "Dictionary",
    "InputError",
    "MaskedLoader",
    "Mix",
    "PackedLoader",
    "PairLoader",
    "PreferenceLoader",
    "Split",
    "Tokenizer",
    "WindowLoader",
    "collate",
    "load",
]

_MODULES = {
    "Artifact": "artifact",
    "CausalLoader": "causal_loader",
    "Dictionary": "dictionary",
    "InputError": "errors",
    "MaskedLoader": "masked_loader",
    "Mix": "mix",
    "PackedLoader": "packed_loader",
    "PairLoader": "pair_loader",
    "PreferenceLoader": "preference_loader",
    "Split": "split",
    "Tokenizer": "tokenizer",
    "WindowLoader": "window_loader",
    "collate": "collating",
    "load": "artifact",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
