"""`search --block` and the rule `clean.block`."""

import json

import pyarrow as pa
import pytest

import loaders
from corpusmill.matching.blocklist import BlockList, Fingerprints, add_to_block_list
from tests import chats
from tests.building import build_in, corpusmill_here, decoded, parallel, write
from tests.leaks.searching import found_in
from tests.readers import test_ids as ids
from tests.removal.pages import NAME, NEAR_COPY, SECRET, config, files, found, page, run

pytestmark = pytest.mark.slow  # they load the kernel for signatures


def blocked(folder, ref="store/web"):
    rows = json.loads(run(folder, "dropped", ref, "--reason", "blocked", "--json"))
    return [(row["split"], row["line"]) for row in rows]


def test_the_hashes_of_a_text_never_change():
    (line,) = Fingerprints.of(pa.array(["A b, c"], pa.large_string()), is_chat=False).lines()
    assert line[:65] == "56757918bee3c0c75507173632a883d8 e565ea4eeb72662e3deac1882ffabaed"


def test_a_list_finds_copies_and_near_copies_and_nothing_else(tmp_path):
    texts = pa.array([SECRET, "!!!", ""], pa.large_string())
    lines = Fingerprints.of(texts, is_chat=False).lines()
    (path := tmp_path / "list").write_text(f"\ufeff# a remark\r\n{lines[1].upper()} # why")
    assert (add_to_block_list(path, lines), add_to_block_list(path, lines)) == (1, 0)
    copies = [SECRET, f" {SECRET.upper()}!", NEAR_COPY, "! ! !"]
    others = [SECRET[:200], "?", "", None, *map(page, range(3000))]
    holds = BlockList.read(path).holds(pa.array(copies + others, pa.large_string()), is_chat=False)
    assert holds.nonzero()[0].tolist() == list(range(len(copies)))


@pytest.mark.parametrize("keep_text", [False, "raw"])
def test_a_blocked_row_leaves_every_split_with_its_copies_and_is_never_shown(tmp_path, keep_text):
    # The copies are too long too, but they must not be stored or quoted as such.
    keys = {"keep_text": keep_text, "clean": {"dedup": True, "max_chars": len(NEAR_COPY) - 1}}
    build_in(tmp_path, config(), files())
    assert "Blocked 2 rows" in run(tmp_path, "search", "store/web", NAME, "--block", "blocked.txt")
    assert not found_in(tmp_path, ["Zebulon"]).get("Zebulon", []).count("blocked.txt")
    build_in(tmp_path, config("blocked.txt", **keys))
    assert blocked(tmp_path) == [("train", 5), ("train", 40), ("train", 41), ("valid", 2)]
    data = loaders.load(tmp_path / "store/web")
    assert len(data["valid"]) == 2
    assert not found_in(data.path, ["Zebulon", "ZEBULON"], data.tokenizers.values())
    run(tmp_path, "report", "store/web", "--out", "page.html")
    shown = run(tmp_path, "dropped", "store/web") + (tmp_path / "page.html").read_text()
    assert "zebulon" not in (shown + run(tmp_path, "search", "store/web", NAME)).lower()
    assert "is confirmed" in run(tmp_path, "rebuild", "store/web")


def test_a_row_that_was_dropped_as_its_near_copy_does_not_take_its_place(tmp_path):
    far = " ".join([*SECRET.split()[:30], "one", "two", *SECRET.split()[32:58], "three"])
    given = files() | {"train.jsonl": chats.jsonl({"text": x} for x in (page(1), SECRET, far))}
    clean = {"near_dedup": {"threshold": 0.5}}
    build_in(tmp_path, config(clean=clean), given)
    assert found(tmp_path, "one two") == [("train.jsonl", 3, "near_duplicate")]
    run(tmp_path, "search", "store/web", NAME, "--block", "blocked.txt")
    build_in(tmp_path, config("blocked.txt", clean=clean))
    assert len(loaders.load(tmp_path / "store/web")["train"]) == 1


def test_what_the_hook_leaves_of_a_blocked_row_blocks_no_other_row(tmp_path):
    hook = {"hook.py": "def same(text, lang):\n    return 'a page'\n"}
    keys = {"preprocess": "hook.py:same", "clean": {"drop_eval_overlap": False}}
    build_in(tmp_path, config(**keys), files() | hook)
    run(tmp_path, "search", "store/web", NAME, "--block", "blocked.txt")
    build_in(tmp_path, config("blocked.txt", **keys))
    assert blocked(tmp_path) == [("train", 5), ("train", 40), ("train", 41), ("valid", 2)]


@pytest.mark.parametrize("name", [NAME, NAME.replace(" ", "\t")])
def test_the_rows_that_have_a_blocked_one_as_their_context_stay_without_it(tmp_path, name):
    rows = [{"text": text, "url": "site"} for text in (page(1), name, page(2), page(3))]
    keys = {"context": {"by": "url", "before": 2}, "clean": {}}
    build_in(tmp_path, config(**keys), files() | {"train.jsonl": chats.jsonl(rows)})
    assert [line for _, line, _ in found(tmp_path, NAME)] == [2, 3, 4]
    run(tmp_path, "search", "store/web", NAME, "--block", "blocked.txt")
    build_in(tmp_path, config("blocked.txt", **keys))
    assert blocked(tmp_path) == [("train", 2)]
    assert found(tmp_path, name) == [("train.jsonl", 2, "blocked")]
    assert "Deleted 1 of 3 versions" in run(tmp_path, "purge", "blocked.txt", "--yes")
    assert not found_in(tmp_path / "work", ["Zebulon"])


def test_a_row_that_was_given_as_ids_is_blocked_by_its_text(tmp_path):
    given = {"dict.txt": ids.DICTIONARY} | ids.megatron("train", [[4, 5, 2], [6, 7, 8, 2], [9, 2]])
    build_in(tmp_path, ids.config(), given)
    run(tmp_path, "search", "store/lm", "d e", "--block", "blocked.txt")
    build_in(tmp_path, ids.config(clean={"block": "blocked.txt"}))
    assert blocked(tmp_path, "store/lm") == [("train", 2)]
    assert "Deleted 1 of 2 versions" in run(tmp_path, "purge", "blocked.txt", "--yes")


TEMPLATE = {"template": "Q: {source} A: {target}"}


@pytest.mark.parametrize(
    ("keys", "text"),
    [({}, NAME), (TEMPLATE, NAME), (TEMPLATE, "Quaxley is"), (TEMPLATE, "is good A: positive")],
)
def test_of_a_pair_only_the_side_that_holds_the_text_is_blocked(tmp_path, keys, text):
    sources = "good film", f"{NAME}   is good", "bad film"  # the ids spell one space
    rows = [{"en": source, "label": "positive"} for source in sources]
    settings, given = parallel({"c": {"train": rows}}, [["en", "label"]], **keys)
    build_in(tmp_path, settings, given)
    run(tmp_path, "search", "store/mt", text, "--block", "blocked.txt")
    settings["datasets"]["mt"]["clean"] = {"block": "blocked.txt"}
    build_in(tmp_path, settings)
    assert blocked(tmp_path, "store/mt") == [("train", 2)]


def test_of_the_rows_on_one_line_only_that_with_the_text_is_blocked(tmp_path):
    settings, texts = config(), [page(1), SECRET, page(2)]
    corpus = {"format": "jsonl", "records": "pages", "columns": {"en": "."}}
    settings["corpora"]["pages"] = corpus | {"splits": {"train": "train.jsonl"}}
    build_in(tmp_path, settings, files() | {"train.jsonl": chats.jsonl([{"pages": texts}])})
    run(tmp_path, "search", "store/web", NAME, "--block", "blocked.txt")
    settings["datasets"]["web"]["clean"]["block"] = "blocked.txt"
    build_in(tmp_path, settings)
    with (tmp_path / "blocked.txt").open("a") as file:
        file.write("# so purge cannot tell by its digest that the version was built with it\n")
    assert "Deleted 1 of 3 versions" in run(tmp_path, "purge", "blocked.txt", "--yes")
    assert decoded(loaders.load(tmp_path / "store/web"), "train") == [(page(1),), (page(2),)]


def test_a_conversation_is_blocked_by_what_it_says_and_not_by_its_system_prompt(tmp_path):
    def talk(answer):
        said = {"system": page(7, 200), "user": "Who?", "assistant": answer}
        return {"messages": [{"role": role, "content": text} for role, text in said.items()]}

    family = next(iter(chats.FAMILIES))
    given = {"train.jsonl": chats.jsonl(map(talk, ["Nobody.", f'"{NAME}"', "Anybody."]))}
    build_in(tmp_path, chats.chat_config(), given | chats.model_files(family))
    run(tmp_path, "search", "store/sft", f'"{NAME}"', "--block", "blocked.txt")
    build_in(tmp_path, chats.chat_config(clean={"block": "blocked.txt"}))
    assert blocked(tmp_path, "store/sft") == [("train", 2)]
    assert "Deleted 1 of 2 versions" in run(tmp_path, "purge", "blocked.txt", "--yes")
    assert not found_in(tmp_path / "work", [NAME])
    (tmp_path / "train.jsonl").unlink()
    refused = corpusmill_here("search", "store/sft", "Nobody", "--block", "new.txt", cwd=tmp_path)
    assert "Nothing was blocked" in refused.stderr and not (tmp_path / "new.txt").exists()


def test_a_text_in_a_system_prompt_blocks_no_conversation_that_lacks_it(tmp_path):
    def talk(persona):
        said = {"system": f"You are {persona}.", "user": "Hello!", "assistant": "Good day."}
        return {"messages": [{"role": role, "content": text} for role, text in said.items()]}

    given = {"train.jsonl": chats.jsonl(map(talk, ["a baker", NAME, "a judge"]))}
    build_in(tmp_path, chats.chat_config(), given | chats.model_files(next(iter(chats.FAMILIES))))
    run(tmp_path, "search", "store/sft", NAME, "--block", "blocked.txt")
    build_in(tmp_path, chats.chat_config(clean={"block": "blocked.txt"}))
    assert blocked(tmp_path, "store/sft") == [("train", 2)]


def test_a_file_that_is_no_block_list_is_refused_and_left_as_it_is(tmp_path):
    build_in(tmp_path, config(), files())
    before = (tmp_path / "other.jsonl").read_bytes()
    write(tmp_path, config("other.jsonl"))
    for words in (["search", "store/web", NAME, "--block"], ["purge"]):
        refused = corpusmill_here(*words, "other.jsonl", cwd=tmp_path)
        assert "other.jsonl, line 1: this is not the hash of a text" in refused.stderr
    assert "other.jsonl, line 1" in corpusmill_here("build", cwd=tmp_path).stderr
    assert (tmp_path / "other.jsonl").read_bytes() == before
    write(tmp_path, config("missing.txt"))
    assert "clean.block: there is no file" in corpusmill_here("build", cwd=tmp_path).stderr
