"""The expressions by which well-known byte-level tokenizers split a text into words."""

from corpusmill.tokenizers.fast.document import Step

_ENDINGS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD, _SPACES = r"[^\r\n\p{L}\p{N}]?", r"\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_CASED = f"{_LEAD}{_UPPER}*{_LOWER}+", f"{_LEAD}{_UPPER}+{_LOWER}*"
_OTHERS = r" ?[^\s\p{L}\p{N}]+[\r\n]*"
_OTHERS_AND_SLASH = r" ?[^\s\p{L}\p{N}]+[\r\n/]*"
# The pre-tokenizers' expressions that gigatoken has built in, by a model that uses each.
SPLITS = {
    name: "|".join([*branches, _SPACES])
    for name, branches in {
        "Llama 3": [_ENDINGS, _LEAD + r"\p{L}+", r"\p{N}{1,3}", _OTHERS],
        "Qwen 2": [_ENDINGS, _LEAD + r"\p{L}+", r"\p{N}", _OTHERS],
        "Qwen 3.5": [
            _ENDINGS,
            _LEAD + r"[\p{L}\p{M}]+",
            r"\p{N}",
            r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*",
        ],
        "GPT-4o": [*(f"{word}{_ENDINGS}?" for word in _CASED), r"\p{N}{1,3}", _OTHERS_AND_SLASH],
        "Mistral NeMo": [*_CASED, r"\p{N}", _OTHERS_AND_SLASH],
    }.items()
}


def is_known_split(step: Step) -> bool:
    """These expressions match all of any text, so to keep the matches is to isolate them."""
    return (
        step["type"] == "Split"
        and step["pattern"].get("Regex") in SPLITS.values()
        and (step["behavior"], step["invert"]) in (("Isolated", False), ("Removed", True))
    )
