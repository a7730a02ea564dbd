"""`redact` by its cases, against its search without the scan, and against datatrove."""

import random

import pyarrow as pa
import pytest

from benchmarks.rule_inputs import web_pages
from loaders.text.conversation import Conversation, Message, ToolCall
from loaders.text.edits.redact import EMAIL, IPV4, IPV6, Redact
from tests.edits.editing import by_peer, edited

REPLACED = {
    "Ask ann.o'neil+shop@mail.site-a.test.": f"Ask {EMAIL}.",
    "<a@b.test>, **c@d.test**\nx@[93.184.216.34]": f"<{EMAIL}>, **{EMAIL}**\n{EMAIL}",
    "zoë.müller@bücher.test or иван@почта.рф": f"{EMAIL} or {EMAIL}",
    "məmməd@site.test, ɔkɔ.ɛna@site.test, Άννα@site.test": f"{EMAIL}, {EMAIL}, {EMAIL}",
    "連絡は、sato＠site.test！": f"連絡は、{EMAIL}！",
    "请联系li@site.test获取": f"请联系{EMAIL}获取",
    "8.8.8.8, root@93.184.216.34:22 and 1.1.1.1.": f"{IPV4}, root@{IPV4}:22 and {IPV4}.",
    "[2a00:1450:4001::200E]:443 or 2606:4700:0:0:0:0:0:1111: both": f"[{IPV6}]:443 or {IPV6}: both",
}
LEFT = [
    "@handle, me@home, a @ b.test and lodash@4.17.21",
    "10.0.0.1 127.0.0.1 192.168.1.1 255.255.255.0 fe80::1 2001:db8::7",
    "1.2.3 1.2.3.4.5 300.1.2.3 1234.5.6.7 at 2019:10:30, or a[2000::2]",
    f"{EMAIL} {IPV4} {IPV6}",
    "",
    None,
]


def test_it_replaces_addresses_in_any_script_and_nothing_else():
    assert edited(Redact(), [*REPLACED, *LEFT]) == [*REPLACED.values(), *LEFT]
    assert edited(Redact(), []) == [] and edited(Redact(), [None]) == [None]


def test_it_replaces_only_the_kinds_that_are_named():
    assert edited(Redact(kinds=["ip"]), ["a@b.test 8.8.8.8"]) == [f"a@b.test {IPV4}"]
    assert edited(Redact(kinds=["email"]), ["a@b.test 8.8.8.8"]) == [f"{EMAIL} 8.8.8.8"]


def test_it_reaches_every_part_of_a_conversation_that_a_template_may_write():
    def conversation(address):
        call = ToolCall("send", {"to": [address], address: 1}, extras={"note": address})
        message = Message("assistant", f"To\n{address}", address, (call,), extras={"name": address})
        tool = {"type": "function", "function": {"name": "send", "description": address}}
        return Conversation((message,), (tool,), {"user": address}).to_text()

    texts = pa.array([conversation("ann@mail.test")], pa.large_string())
    assert Redact().apply_to_side(texts, "en", "conversation").to_pylist() == [conversation(EMAIL)]


def test_two_keys_that_become_one_address_keep_both_values():
    def conversation(*keys):
        call = ToolCall("share", dict(zip(keys, ["read", "write"], strict=True)))
        return Conversation((Message("assistant", "", tool_calls=(call,)),)).to_text()

    texts = pa.array([conversation("ann@mail.test", "bo@mail.test")], pa.large_string())
    (redacted,) = Redact().apply_to_side(texts, "en", "conversation").to_pylist()
    assert redacted == conversation(EMAIL, f"{EMAIL} ")


def test_the_scan_misses_nothing_that_the_search_finds():
    rng = random.Random(0)
    pool = [
        "8.",
        "93.",
        "216.",
        "8",
        "200",
        "2a00:1:",
        "1::",
        ":",
        "a",
        "@",
        "＠",
        "b.cd",
        "é",
        "字",
        " ",
        "\n",
    ]
    rows = [
        "".join(rng.choices(pool, [9, 9, 9, *[3] * 13], k=rng.randint(0, 12))) for _ in range(5000)
    ]
    expected = Redact().redacted(pa.array(rows, pa.large_string())).to_pylist()
    assert edited(Redact(), rows) == expected
    assert all(sum(stand_in in row for row in expected) > 3 for stand_in in (EMAIL, IPV4, IPV6))


@pytest.mark.slow
def test_it_gives_what_datatrove_gives(shared, tmp_path):
    rng = random.Random(0)
    numbers = [0, 1, 8, 10, 16, 64, 100, 127, 168, 169, 172, 192, 198, 224, 240, 254, 255]
    addresses = (".".join(map(str, rng.choices(numbers, k=4))) for _ in range(3000))
    addresses = [x for x in addresses if not x.startswith("192.0.0.")]  # Pythons differ on these
    pages = [*web_pages(shared / "data"), *(f"From {x}, by a.b-{x}@mail.test." for x in addresses)]
    theirs = by_peer("edits", pages, tmp_path)["pii"]["texts"]
    assert edited(Redact(), pages) == theirs
