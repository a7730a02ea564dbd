"""Why a row is dropped. A rule may give any reason; those that we know of are explained here."""

from collections.abc import Iterable, Mapping

from corpusmill.config.quality import QUALITY_REASONS

KEPT = "kept"
MALFORMED = "malformed"
BY_HOOK = "hook"
LEFT_OUT = "left_out"

OVERLAP_CURE = (
    "Where targets are labels or stock answers, compare only the sources: `clean: "
    "{drop_eval_overlap: {side: source}}`. To train on evaluation rows, set that key to false."
)

EXPLANATIONS: dict[str, str] = {
    MALFORMED: "The row could not be read. Its record has the cause in place of its text.",
    BY_HOOK: "The preprocess hook returned None.",
    "empty": "A side is empty or only white space, or has no token.",
    "control": "A side holds a control character.",
    "min_chars": "A side has fewer characters than clean.min_chars.",
    "max_chars": "A side has more characters than clean.max_chars.",
    "max_word_chars": "A word has more characters than clean.max_word_chars.",
    "min_letter_share": "A side's share of letters is below clean.min_letter_share.",
    "untranslated": "The target repeats the source, but for case, spacing and punctuation.",
    "language": "A side is far likelier to be in another language than the stated one.",
    **QUALITY_REASONS,
    "alignment": "The sides are less likely to translate each other than clean.keep allows.",
    "duplicate": "An earlier row has the same text.",
    "near_duplicate": "An earlier row has nearly the same text.",
    "eval_overlap": "The row shares a sentence with an evaluation split.",
    "holdout_duplicate": "The row repeats one that holdout moved out of train.",
    LEFT_OUT: "The chat template leaves out a part of the conversation.",
    "no_answer": "A conversation has no answer to learn: none, or only empty ones or of weight 0.",
    "min_len": "A side has fewer tokens than filter.min_len.",
    "max_len": "A side has more tokens than filter.max_len.",
    "max_ratio": "The ratio of the sides' token counts is above filter.max_ratio.",
    "max_unknown_share": "A side's share of unknown tokens is above filter.max_unknown_share.",
}


def in_order(reasons: Iterable[str]) -> list[str]:
    """Return each once, as people are shown them: those above in their order, then the rest."""
    found = set(reasons)
    return [why for why in EXPLANATIONS if why in found] + sorted(found - EXPLANATIONS.keys())


def cure_for_no_rows(dropped: Mapping[str, int]) -> str:
    """Return what to do about a split that is left empty, from its dropped rows by reason."""
    if not dropped:
        return "Check its files."
    counts = ", ".join(f"{rows:,} for {why}" for why, rows in dropped.items())
    cure = f"Dropped: {counts}. Relax that rule."
    if dropped.keys() - EXPLANATIONS.keys():
        cure += " A null fails any condition of `keep`, so check where its field is taken from."
    if "eval_overlap" in dropped:
        cure += f" {OVERLAP_CURE}"
    return cure
