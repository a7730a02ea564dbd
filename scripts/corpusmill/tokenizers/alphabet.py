"""How a byte-level vocabulary spells the 256 bytes."""

# A printable byte is spelled as itself, and the others take the characters from U+0100 on.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]

BYTES_IN_ORDER = [*_PRINTABLE, *(byte for byte in range(256) if byte not in _PRINTABLE)]
ALPHABET = [*map(chr, _PRINTABLE), *map(chr, range(256, 512 - len(_PRINTABLE)))]
LETTERS = frozenset(ALPHABET)


def is_read_as_bytes(token: str) -> bool:
    """Say whether the library's decoder takes this added token for other bytes than its own."""
    return not token.isascii() and LETTERS.issuperset(token)
