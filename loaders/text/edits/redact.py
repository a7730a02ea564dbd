"""The edit `redact`: e-mail addresses and public IP addresses give way to ones kept for examples.

Few lines have an address. A scan of the bytes picks those that may, and only they are searched.
"""

import re
from collections.abc import Callable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Annotated, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import AfterValidator, Field

from loaders.format.columns import Array
from loaders.text.edits.base import TextEdit

EMAIL, IPV4, IPV6 = "email@example.com", "192.0.2.1", "2001:db8::1"

# These are for RE2. The letters are Latin, Greek and Cyrillic: many other scripts put no space
# between an address and the words around it.
_LETTER = r"A-Za-z\xc0-\xd6\xd8-\xf6\xf8-\x{2af}\x{386}\x{388}-\x{52f}\x{1e00}-\x{1ffc}"
_ALNUM = rf"{_LETTER}\x{{300}}-\x{{36f}}0-9"
_ATOM = rf"[{_ALNUM}!#$%&'*+/=?^_`{{|}}~-]"
_LABEL_END = rf"(?:[{_ALNUM}-]*[{_ALNUM}])?"
# The last label starts with a letter, and so `package@1.2.3` is no address.
_DOMAIN = rf"(?:[{_ALNUM}]{_LABEL_END}\.)+[{_LETTER}]{_LABEL_END}|\[(?:IPv6:)?[0-9A-Fa-f.:]{{7,}}\]"
_WIDE_AT = "＠"  # Chinese and Japanese pages write it, and NFKC would then make an address of that
_EMAIL = rf"[{_ALNUM}_]{_ATOM}*(?:\.{_ATOM}+)*[@{_WIDE_AT}](?:{_DOMAIN})"

# Four numbers that are no part of a longer run of them, or an address in 2000::/3. That has its
# second group, and so `a[2000::2]` is none.
_IP = re.compile(
    r"(?<![0-9])(?<![0-9]\.)(?:[0-9]{1,3}\.){3}[0-9]{1,3}(?!\.?[0-9])"
    r"|(?<![0-9a-z])[23][0-9a-f]{3}:[0-9a-f]{1,4}(?::[0-9a-f]{0,4}){2,6}"
    r"(?<=[0-9a-f])(?![0-9a-z])",
    re.IGNORECASE | re.ASCII,
)
# They are listed here because `is_global` gives other answers from one Python to the next.
_NOT_PUBLIC = [
    ip_network(network)
    for network in (
        *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16"),
        *("172.16.0.0/12", "192.0.0.0/24", "192.0.2.0/24", "192.168.0.0/16", "198.18.0.0/15"),
        *("198.51.100.0/24", "203.0.113.0/24", "240.0.0.0/4", "2001:db8::/32", "3fff::/20"),
    )
]
_IS_DIGIT = np.isin(np.arange(256), list(b"0123456789"))
_IS_HEXADECIMAL = np.isin(np.arange(256), list(b"0123456789abcdefABCDEF"))

AddressKind = Literal["email", "ip"]


class Redact(TextEdit):
    kinds: Annotated[
        tuple[AddressKind, ...], Field(min_length=1), AfterValidator(lambda x: tuple(sorted({*x})))
    ] = ("email", "ip")

    key = "redact"
    is_for_all_text = True
    is_concealing = True
    listed_setting = "kinds"

    def apply(self, texts: pa.Array, lang: str) -> pa.Array:
        if not len(texts) or not texts.buffers()[2]:
            return texts
        offsets = np.frombuffer(texts.buffers()[1], np.int64, len(texts) + 1, 8 * texts.offset)
        utf8 = np.frombuffer(texts.buffers()[2], np.uint8)[offsets[0] : offsets[-1]]
        places = [_places(utf8, sign) for sign in ("@", _WIDE_AT) if "email" in self.kinds]
        if "ip" in self.kinds:
            places += [_within_ipv4(utf8), _within_ipv6(utf8)]
        if not any(map(len, places)):
            return texts
        edited = _with_lines(utf8, offsets - offsets[0], np.concatenate(places), self.redacted)
        return pc.if_else(texts.is_valid(), edited, None) if texts.null_count else edited

    def redacted(self, texts: pa.Array) -> pa.Array:
        """Return any texts without their addresses. This is the search itself, with no scan."""
        if "email" in self.kinds:
            texts = pc.replace_substring_regex(texts, _EMAIL, EMAIL)
        if "ip" in self.kinds:
            may_have = pc.match_substring_regex(texts, r"\d\.\d+\.\d+\.\d|[23][[:xdigit:]]{3}:")
            edited = [_IP.sub(_replacement, text) for text in texts.filter(may_have).to_pylist()]
            texts = pc.replace_with_mask(texts, may_have, pa.array(edited, texts.type))
        return texts


def _replacement(found: re.Match[str]) -> str:
    try:
        address: IPv4Address | IPv6Address = ip_address(found[0])
    except ValueError:
        return found[0]
    if any(address in network for network in _NOT_PUBLIC):
        return found[0]
    return IPV4 if address.version == 4 else IPV6


def _places(utf8: Array, sign: str) -> Array:
    """Return the place of the first byte of each such character."""
    first, *others = sign.encode()
    places = np.flatnonzero(utf8 == first)
    for ahead, byte in enumerate(others, 1):
        places = places[utf8[places + ahead] == byte]
    return places


def _within_ipv4(utf8: Array) -> Array:
    """Return the place of each dot after a digit that has two more such within eight bytes."""
    dots = np.flatnonzero(utf8 == ord("."))
    dots = dots[_IS_DIGIT[utf8[dots - 1]]]
    return dots[:-2][dots[2:] - dots[:-2] <= 8]


def _within_ipv6(utf8: Array) -> Array:
    """Return the place of each colon after four hexadecimal digits that has another within five."""
    colons = np.flatnonzero(utf8 == ord(":"))
    colons = colons[:-1][np.diff(colons) <= 5]
    for back in range(1, 5):
        colons = colons[_IS_HEXADECIMAL[utf8.take(colons - back, mode="clip")]]
    return colons


def _with_lines(
    utf8: Array, offsets: Array, places: Array, edit: Callable[[pa.Array], pa.Array]
) -> pa.Array:
    """Return the texts that `offsets` delimit, after `edit` has had each line with such a place."""
    edges = np.sort(np.concatenate([offsets, np.flatnonzero(utf8 == ord("\n"))]), kind="stable")
    lines = np.unique(edges.searchsorted(places, "right") - 1)
    # The bytes are cut into pieces, each of which is one of those lines or lies between them.
    cuts = np.unique(np.concatenate([offsets, edges[lines], edges[lines + 1]]))
    pieces = _strings(cuts, pa.py_buffer(utf8))
    is_picked = np.zeros(len(pieces), bool)
    is_picked[cuts.searchsorted(edges[lines])] = True
    pieces = pc.replace_with_mask(pieces, is_picked, edit(pieces.filter(is_picked)))
    _, new_cuts, new_utf8 = pieces.buffers()
    return _strings(np.frombuffer(new_cuts, np.int64)[cuts.searchsorted(offsets)], new_utf8)


def _strings(offsets: Array, utf8: pa.Buffer) -> pa.Array:
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), utf8)
