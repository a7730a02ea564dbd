"""What people are told of the reasons for which rows are dropped. It decides no output."""

from collections.abc import Iterable, Mapping

from corpusmill.cleaning.verdicts import BY_HOOK, LEFT_OUT, MALFORMED, NO_ANSWER, is_by_hook
from corpusmill.edits.registry import EDITS
from corpusmill.rules.base import TokenRule
from corpusmill.rules.registry import RULES

_RULE_OF = {reason: rule for rule in RULES for reason in rule.reasons}
_ON_TOKENS = {reason: rule for reason, rule in _RULE_OF.items() if issubclass(rule, TokenRule)}

# In the order in which they are given. A reason that is not here is the name of a field or a score.
EXPLANATIONS: dict[str, str] = {
    MALFORMED: "The row could not be read. Its record has the cause in place of its text.",
    **{edit.key: f"edit.{edit.key} left no text of a side." for edit in EDITS},
    BY_HOOK: "The preprocess hook returned None.",
    **{why: rule.reasons[why] for why, rule in _RULE_OF.items() if why not in _ON_TOKENS},
    LEFT_OUT: "The chat template leaves out a part of the conversation.",
    NO_ANSWER: "A conversation has no answer to learn: none, or only empty ones or of weight 0.",
    **{why: rule.reasons[why] for why, rule in _ON_TOKENS.items()},
}
_CURES = {
    MALFORMED: "mend them",
    **{edit.key: f"relax `edit.{edit.key}`" for edit in EDITS},
    BY_HOOK: "correct the hook",
    LEFT_OUT: "name a template that writes all of them",
    NO_ANSWER: "check the corpus's `messages`",
    **{why: rule.cure for why, rule in _RULE_OF.items()},
}


def follows_tokenizing(reason: str) -> bool:
    """Tell whether a tokenizer may have learnt from a row before it was dropped for this."""
    return reason in (*_ON_TOKENS, LEFT_OUT, NO_ANSWER)


def explanation(reason: str) -> str:
    if reason not in EXPLANATIONS and is_by_hook(reason):
        return "The preprocess hook gave this reason."
    return EXPLANATIONS.get(reason, f"The row's {reason} is null, or fails clean.keep.{reason}.")


def _kind(reason: str) -> str:
    return BY_HOOK if is_by_hook(reason) else reason


def cure_for(reason: str) -> str:
    """Return the end of the sentence "If they are wanted, ..."."""
    return _CURES.get(_kind(reason), f"relax `clean.keep.{reason}`")


def in_order(reasons: Iterable[str]) -> list[str]:
    """Return each once, as people are shown them: those above in their order, then the rest."""
    places = {why: place for place, why in enumerate(EXPLANATIONS)}
    return sorted(set(reasons), key=lambda why: (places.get(_kind(why), len(places)), why))


def cure_for_no_rows(dropped: Mapping[str, int]) -> str:
    """Return what to do about a split that is left empty, from its dropped rows by reason."""
    if not dropped:
        return "Check its files."
    counts = ", ".join(f"{rows:,} for {why}" for why, rows in dropped.items())
    cure = f"Dropped: {counts}. Relax that rule."
    if set(map(_kind, dropped)) - EXPLANATIONS.keys():
        cure += " A null fails any condition of `keep`, so check where its field is taken from."
    cures = (_RULE_OF[why].cure_for_no_rows for why in dropped if why in _RULE_OF)
    return " ".join([cure, *filter(None, cures)])
