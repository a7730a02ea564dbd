"""The edit `repair`: ftfy mends mojibake and HTML entities, in the lines that may have any."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from loaders.text.edits.base import TextEdit

_LINE = re.compile(".*\n|.+")
_ENTITY = "&#?[0-9A-Za-z]{1,24};"
# ftfy's pattern is for Python. In RE2 these classes are ASCII's alone, and would match too little.
_WIDER_CLASSES = {r"\w": r"[\w\x{80}-\x{10ffff}]", r"\s": r"[\s\x0b\x1c-\x1f\x85\pZ]"}


class Repair(TextEdit):
    entities: bool = True
    mojibake: bool = True

    key = "repair"
    is_for_all_text = True

    def apply(self, texts: pa.Array, lang: str) -> pa.Array:
        patterns = [_ENTITY] if self.entities else []
        if self.mojibake:
            patterns.append(_mojibake_pattern())
        if not patterns:
            return texts
        pattern = "|".join(patterns)
        is_suspect = pc.match_substring_regex(texts, pattern).fill_null(False)
        if not (rows := [_LINE.findall(text) for text in texts.filter(is_suspect).to_pylist()]):
            return texts
        lines = pa.array(chain.from_iterable(rows), texts.type)
        are_picked = iter(pc.match_substring_regex(lines, pattern).to_pylist())
        mended = ["".join(self._mended_lines(row, are_picked)) for row in rows]
        return pc.replace_with_mask(texts, is_suspect, pa.array(mended, texts.type))

    def _mended_lines(self, lines: list[str], are_picked: Iterator[bool]) -> Iterator[str]:
        """ftfy mends each line by itself, but leaves the entities of all that follow a `<`."""
        edit = self
        for line in lines:
            yield edit.mended(line) if next(are_picked) else line
            if edit.entities and "<" in line:
                edit = Repair(entities=False, mojibake=self.mojibake)

    def mended(self, text: str) -> str:
        """Return what ftfy makes of any text, without those of its fixes that change clean text."""
        import ftfy

        config = ftfy.TextFixerConfig(
            unescape_html="auto" if self.entities else False,  # "auto" leaves HTML as it is
            fix_encoding=self.mojibake,
            fix_c1_controls=self.mojibake,
            fix_latin_ligatures=False,
            fix_character_width=False,
            uncurl_quotes=False,
            fix_line_breaks=False,
            remove_terminal_escapes=False,
            remove_control_chars=False,
            normalization=None,
            explain=False,
        )
        return ftfy.fix_text(text, config)


@cache
def _mojibake_pattern() -> str:
    """Return ftfy's own test for mojibake, for RE2. ftfy recodes no line that does not match it."""
    from ftfy.badness import BADNESS_RE

    # The pattern is verbose: outside its classes, comments and white space mean nothing.
    pattern = re.sub(r"(\[[^\]]*\])|#.*|[ \n]+", lambda found: found[1] or "", BADNESS_RE.pattern)
    for narrow, wide in _WIDER_CLASSES.items():
        pattern = pattern.replace(narrow, wide)
    return f"(?m:{pattern})"
