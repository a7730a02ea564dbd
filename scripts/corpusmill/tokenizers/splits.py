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


def numerals(most: int) -> str:
    """Return the expression for a run of up to so many digits."""
    return r"\p{N}" if most == 1 else rf"\p{{N}}{{1,{most}}}"


def gpt4_split(most_digits: int) -> str:
    return SPLITS["Llama 3"].replace(numerals(3), numerals(most_digits))


def suits_word_cache(step: Step) -> bool:
    """Say whether the step is a known split, or one that `digits` gives a `bytelevel` tokenizer."""
    return is_known_split(step) or (
        step["type"] == "Split"
        and step["pattern"].get("Regex") in (numerals(2), numerals(3), gpt4_split(2))
        and (step["behavior"], step["invert"]) == ("Isolated", False)
    )


def is_known_split(step: Step) -> bool:
    """These expressions match all of any text, so to keep the matches is to isolate them."""
    return (
        step["type"] == "Split"
        and step["pattern"].get("Regex") in SPLITS.values()
        and (step["behavior"], step["invert"]) in (("Isolated", False), ("Removed", True))
    )
