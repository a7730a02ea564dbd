"""The one error type for faults that the user can cure, and what no message may say."""

import re

HIDDEN = "***"

_URL = re.compile(r"://\S*[^\s.,:;)}'\"`]")
# Without a scheme, an address is known by a query with a name, or by a password before a host.
_BARE_QUERY = re.compile(r"\?[\w.%-]+=\S*[^\s.,:;)}'\"`]")
_BARE_LOGIN = re.compile(r"(?<![^\s/'\"`(])[\w.%-]+:[^\s/@]+@(?=[\w.-]+[:/])")
_LOGIN = re.compile(r"^://[^/?#]*@")
# A password with / ? or # in it has no clear end. It is told from a port by not being a number.
_BROKEN_LOGIN = re.compile(r"://[^/?#:@\[]*:(?!\d+[/?#])[^/?#@]*[/?#].*@")


def without_url_secrets(text: str) -> str:
    """Return the text with each URL's login, query values and fragment hidden.

    https://me:pw@host/a.gz?sig=1f&key becomes https://***@host/a.gz?sig=***&***.
    """
    text = _URL.sub(lambda found: hidden_url(found[0]), text)
    text = _BARE_QUERY.sub(lambda found: _without_query_values(found[0]), text)
    return _BARE_LOGIN.sub(f"{HIDDEN}@", text)


def hidden_url(url: str) -> str:
    """Hide what `without_url_secrets` does, in text that is one URL and so may hold spaces."""
    scheme, slashes, rest = url.partition("://")
    if _BROKEN_LOGIN.match(slashes + rest):
        return f"{scheme}://{HIDDEN}"
    return scheme + _without_query_values(_LOGIN.sub(f"://{HIDDEN}@", slashes + rest))


def _without_query_values(url: str) -> str:
    rest, has_fragment, _ = url.partition("#")
    address, has_query, query = rest.partition("?")
    # A part that ends in = is taken for a key in Base64, and not for a name.
    names = (re.match(r"[\w.-]+=(?=[^=])|", part) for part in query.split("&") if has_query)
    values = "&".join(f"{name[0]}{HIDDEN}" for name in names if name)
    return f"{address}{has_query}{values}" + (f"#{HIDDEN}" if has_fragment else "")


class InputError(ValueError):
    """A file, setting or reference is wrong. The message names it and the cure."""

    def __init__(self, message: str) -> None:
        super().__init__(without_url_secrets(message))
