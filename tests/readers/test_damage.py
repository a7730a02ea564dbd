import random
from contextlib import suppress

import pytest

from loaders.errors import InputError
from tests.readers.test_streams import PACK, SAMPLES


@pytest.mark.parametrize("format", SAMPLES)
def test_any_damage_gives_valid_rows_or_one_message(read, format):
    rng = random.Random(4)
    content, keys = SAMPLES[format]
    refused = 0
    for _ in range(60):
        suffix = rng.choice(["", "", "", *PACK])
        data = bytearray(PACK[suffix](content) if suffix else content)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(data))
            data[at : at + rng.choice([0, 1, 1])] = [rng.choice(b'\0\1\t\n\r",<>[{\x7f\xc3\xff')]
        refused += 1
        with suppress(InputError):
            read(format, bytes(data), f"a{suffix}", **keys)
            refused -= 1
    assert 0 < refused < 60
