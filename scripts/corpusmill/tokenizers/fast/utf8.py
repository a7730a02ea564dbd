"""The one place where kernels decode UTF-8."""

from corpusmill.tokenizers.fast.compiling import helper, int64, unsigned
from loaders.format.columns import Array


@helper
def character_at(text: Array, at: int, end: int) -> tuple[int, int]:
    """Return the code point that starts at the byte `at`, and where the next one starts.

    No byte from `end` on is read, and the code point is within Unicode whatever the bytes are.
    """
    first = int64(text[unsigned(at)])
    if first < 0x80:
        return first, at + 1
    size = 2 + int64(first >= 0xE0) + int64(first >= 0xF0)
    code = first & (0x7F >> size)
    for following in range(at + 1, min(at + size, end)):
        code = code << 6 | text[unsigned(following)] & 0x3F
    return min(code, 0x10FFFF), at + size
