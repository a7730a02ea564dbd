"""Warnings that a pretrained model's vocabulary has gained ids."""

from collections.abc import Sequence

_SHOWN = 5


def grown_by_symbols(symbols: Sequence[str], size: int) -> str:
    cause = f"`symbols` ({listed(symbols)})"
    return f"{_grown(size, len(symbols), cause)} Leave out the symbols that you can do without."


def grown_by_fillers(fillers: int, size: int) -> str:
    return f"{_grown(size, fillers, '`pad_to`')} Leave it out, unless that is the model's size."


def _grown(size: int, added: int, cause: str) -> str:
    return (
        f"the pretrained vocabulary grows from {size:,} to {size + added:,} ids, by {cause}. The "
        "model has not learnt the new ids, and may need resize_token_embeddings()."
    )


def listed(tokens: Sequence[str]) -> str:
    return ", ".join(map(repr, tokens[:_SHOWN])) + ", ..." * (len(tokens) > _SHOWN)
