"""The edit `drop_lines`: the rules on lines of C4 (Raffel et al., 2020), for any script."""

import pyarrow as pa

from corpusmill.models import Count, OneOrMore, Text
from loaders.format.schema import TEXT
from loaders.text.edits.base import TextEdit

C4_PHRASES = (
    *("javascript", "terms of use", "privacy policy", "cookie policy"),
    *("uses cookies", "use of cookies", "use cookies"),
)


class DropLines(TextEdit):
    """The lines that stay lose the white space at their ends."""

    end_punctuation: bool = True  # a line must end as a sentence does
    min_words: Count | None = 3
    max_word_chars: Count | None = 1000
    phrases: OneOrMore[Text] = C4_PHRASES  # in any case
    remove_citations: bool = True  # such as [12] and [edit]

    key = "drop_lines"
    roles = (TEXT,)

    def apply(self, texts: pa.Array, lang: str) -> pa.Array:
        from corpusmill.cleaning.lines import prose_lines

        return prose_lines(texts, **self.model_dump())
