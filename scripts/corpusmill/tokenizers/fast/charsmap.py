"""Reading SentencePiece's table of normalization rules, which tokenizer.json calls Precompiled.

It is the size of a trie, that trie of the bytes that the rules read, and the strings they write.
"""

import numpy as np

from loaders.format.columns import Array


class _Trie:
    """A double array. A node's child for byte b is at its base ^ b, and its value at its base."""

    def __init__(self, charsmap: bytes) -> None:
        self.size = int.from_bytes(charsmap[:4], "little")
        self.units = units = np.frombuffer(charsmap, "<u4", self.size // 4, 4).astype(np.int64)
        places = np.arange(len(units))
        self.labels = labels = units & 0x800000FF
        self.bases = places ^ ((units >> 10) << ((units & 0x200) >> 6))
        self.root, self.ends_rule = places == 0, units & 0x100 > 0
        self._parent_bases = np.where((labels > 0) & (labels < 256), places ^ labels, -1)

    def children(self, nodes: Array) -> Array:
        """Sets of nodes are bool [units]."""
        return np.isin(self._parent_bases, self.bases[nodes])


def changes_only(charsmap: bytes, character: str) -> bool:
    """Whether every rule starts by reading that character."""
    if not charsmap:
        return True
    trie = _Trie(charsmap)
    nodes = trie.root
    for byte in character.encode():
        nodes = trie.children(nodes)
        if (trie.labels[nodes] != byte).any():
            return False
    return True


def joined_endings(charsmap: bytes) -> set[str]:
    """The last character that each rule on several characters writes, or " " if it writes none.

    A rule that reads a space with another character also gives " ".
    """
    if not charsmap:
        return set()
    trie = _Trie(charsmap)
    starts_character, is_space = trie.labels & 0xC0 != 0x80, trie.labels == ord(" ")
    first = trie.children(trie.root)  # the nodes within a rule's first character
    for _ in range(3):
        first |= trie.children(first) & ~starts_character
    later = trie.children(first) & starts_character
    while (new := trie.children(later) & ~later).any():
        later |= new
    if (later & is_space).any() or trie.children(first & is_space).any():
        return {" "}
    values = np.unique(trie.units[trie.bases[later & trie.ends_rule]] & 0x7FFFFFFF) + 4 + trie.size
    written = (charsmap[at : charsmap.index(0, at)].decode() for at in values.tolist())
    return {text[-1:] or " " for text in written}
