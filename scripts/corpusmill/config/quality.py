"""The model under `clean.quality`: the thresholds of Gopher's rules (Rae et al., 2021)."""

from typing import Self

from pydantic import Field, model_validator

from corpusmill.config.base import Count, Model, Name, OneOrMore, Positive, Share, Text


class Quality(Model):
    """Each threshold is also the reason for the rows that it drops. `null` turns one off."""

    min_words: Count | None = 50
    max_words: Count | None = 100_000
    min_mean_word_chars: Positive | None = 3.0
    max_mean_word_chars: Positive | None = 10.0
    max_hash_signs: Share | None = 0.1
    max_ellipses: Share | None = 0.1
    max_bullet_lines: Share | None = 0.9
    max_ellipsis_lines: Share | None = 0.3
    min_letter_words: Share | None = 0.8
    min_stop_words: Count | None = 2
    max_repeated_paragraphs: Share | None = 0.3
    max_repeated_paragraph_chars: Share | None = 0.2
    max_repeated_lines: Share | None = 0.3
    max_repeated_line_chars: Share | None = 0.2
    max_top_2grams: Share | None = 0.2
    max_top_3grams: Share | None = 0.18
    max_top_4grams: Share | None = 0.16
    max_repeated_5grams: Share | None = 0.15
    max_repeated_6grams: Share | None = 0.14
    max_repeated_7grams: Share | None = 0.13
    max_repeated_8grams: Share | None = 0.12
    max_repeated_9grams: Share | None = 0.11
    max_repeated_10grams: Share | None = 0.1
    # By language. English has Gopher's eight, and a language with none is not checked.
    stop_words: dict[Name, OneOrMore[Text]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _leaves_room(self) -> Self:
        for what in ("words", "mean_word_chars"):
            least, most = getattr(self, f"min_{what}"), getattr(self, f"max_{what}")
            if least and most and least > most:
                raise ValueError(f"min_{what} is above max_{what}, so no row could be kept")
        for lang, words in self.stop_words.items():
            if 0 < len(set(words)) < (self.min_stop_words or 0):
                raise ValueError(
                    f"stop_words.{lang} has fewer words than min_stop_words, "
                    "so no row could be kept"
                )
        return self


_FAULTS = {
    "min_words": "A text has fewer words than",
    "max_words": "A text has more words than",
    "min_mean_word_chars": "The mean length of a text's words is below",
    "max_mean_word_chars": "The mean length of a text's words is above",
    "max_hash_signs": "A text has more # signs per word than",
    "max_ellipses": "A text has more ellipses per word than",
    "max_bullet_lines": "The share of lines that start with a bullet is above",
    "max_ellipsis_lines": "The share of lines that end with an ellipsis is above",
    "min_letter_words": "The share of words that hold a letter is below",
    "min_stop_words": "A text has fewer of its language's commonest words than",
    "max_repeated_paragraphs": "The share of paragraphs that repeat an earlier one is above",
    "max_repeated_paragraph_chars": "The share of characters in repeated paragraphs is above",
    "max_repeated_lines": "The share of lines that repeat an earlier one is above",
    "max_repeated_line_chars": "The share of characters in repeated lines is above",
    **{
        f"max_top_{n}grams": f"The share of characters in the commonest run of {n} words is above"
        for n in range(2, 5)
    },
    **{
        f"max_repeated_{n}grams": f"The share of characters in repeated runs of {n} words is above"
        for n in range(5, 11)
    },
}

# In the order in which they are tried.
QUALITY_REASONS: dict[str, str] = {
    reason: f"{fault} clean.quality.{reason}." for reason, fault in _FAULTS.items()
}
