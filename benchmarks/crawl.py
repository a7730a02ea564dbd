"""Pages as a crawl has them, made of the generated prose and of model-written menus and footers."""

import random
from collections.abc import Iterator

from benchmarks import inputs
from benchmarks.options import Options

MENU = (
    *("Home", "About us", "Contact", "News", "Sign in", "Skip to content", "Search", "Share this"),
    *("Read more", "Previous post", "Back to the top", "Leave a reply", "Shop by category"),
)
NOTICES = (
    "This site uses cookies to remember what you have chosen.",
    "Please turn on JavaScript to see the comments.",
    "By going on you accept our terms of use and our privacy policy.",
    "All rights are reserved by the authors of these pages.",
)
SITES = 2000


def pages(options: Options) -> Iterator[str]:
    """Yield about `options.mb` of text. One page in 20 is a near copy of the one before."""
    rng, prose = random.Random(0), iter(inputs.lines(inputs.prose(options)))
    size, body = 0, list[str]()
    while size < options.mb * 1e6:
        if not body or rng.random() > 0.05:
            body = [f"{next(prose, 'The end').rstrip(',;:.')}." for _ in range(rng.randint(4, 24))]
            if rng.random() < 0.03:
                body[0] = f"{body[0]} Caf\u00e9s &amp; bars.".encode().decode("latin-1")
        site = rng.randrange(SITES)
        footer = [*rng.sample(NOTICES, 2), f"Copyright 2024 by the makers of site number {site}"]
        if rng.random() < 0.2:
            footer.append(f"Write to editor{site}@site{site}.test with any question.")
        if rng.random() < 0.02:
            footer.append(f"Last edited from 93.{site % 256}.{rng.randrange(256)}.7 on Monday.")
        page = "\n".join([*rng.sample(MENU, rng.randint(3, 12)), *body, *footer])
        size += len(page.encode())
        yield page
