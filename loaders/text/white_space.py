"""What a corpus's format does to the white space of a text, which new text must get too."""

from typing import Literal

WhiteSpace = Literal["stripped", "kept", "kept_with_lf"]


def as_read(text: str, white_space: WhiteSpace) -> str:
    if white_space == "stripped":
        return text.strip()
    return text.replace("\r\n", "\n") if white_space == "kept_with_lf" else text
