"""Where the special tokens stand among the ids."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from corpusmill.tokenizers.config import SpecialIdsConfig
from loaders.dictionary import SpecialIds
from loaders.errors import InputError

# Where roles share an id, the earlier one names it.
SPELLINGS = {"unk": "<unk>", "eos": "</s>", "bos": "<s>", "pad": "<pad>", "mask": "<mask>"}


def assigned(defaults: SpecialIds, config: SpecialIdsConfig) -> SpecialIds:
    return replace(defaults, **config.model_dump(exclude_none=True))


def owners(roles: SpecialIds) -> dict[int, str]:
    """Each special id, and the role that names it."""
    ids = roles.by_role()
    return {ids[role]: role for role in reversed(SPELLINGS) if role in ids}


def place(fixed: Mapping[int, str], others: Iterable[str]) -> list[str]:
    """The fixed tokens at their ids, and the others in order around them."""
    tokens = list(others)
    for id, token in sorted(fixed.items()):
        if id > len(tokens):
            raise InputError(
                f"special_ids: {id} is past the end of the vocabulary. Use at most {len(tokens)}."
            )
        tokens.insert(id, token)
    return tokens


def check_range(roles: SpecialIds, size: int) -> None:
    for role, id in roles.by_role().items():
        if id >= size:
            raise InputError(f"special_ids.{role} is {id}, but ids end at {size - 1}. Lower it.")
