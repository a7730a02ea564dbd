import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from corpusmill.report.summary import summary
from loaders.errors import InputError
from loaders.format.reference import resolve, tags
from tests.building import build_in, single
from tests.readers.reading import zipped
from tests.segmented import segment_path
from tests.store.running import PAIRS, WORDS, config, files, run


def words(text):
    return [line.split() for line in text.splitlines()]


def overwrite(path, content):
    path.chmod(0o644)
    path.write_bytes(content)


@pytest.fixture
def two(build):
    """The folders of two versions of one dataset. The second is the last build."""
    first = resolve(build(config(), files()) / "mt")
    return first, resolve(build(config(filter={"max_len": 6}), files()) / "mt")


def test_the_summary_accounts_for_each_split_and_counts_overlap_with_the_rule_off(build):
    train = [*PAIRS[:20], ("", "empty"), PAIRS[-1]]
    folder = resolve(build(config(clean={"drop_eval_overlap": False}), files(train)) / "mt")
    tokens = sum(len(side.split()) for pair in train if all(pair) for side in pair)
    text = summary(folder)
    assert text.startswith(f"mt@{folder.name}\n")
    assert ["train", "22", "1", "21", str(tokens)] in words(text)
    assert "dropped: 1 empty" in text
    assert "evaluation splits: 1 train row" in text


def test_the_summary_says_how_many_rows_were_held_out(build):
    folder = resolve(build(config(holdout={"test": 3}), files()) / "mt")
    assert "test: 3 rows held out of train" in summary(folder)


def test_list_shows_each_version_with_its_names(two):
    first, second = two
    run("tag", first, "v1")
    listed = {row[0]: row for row in words(run("list", first.parent.parent))}
    assert listed[f"mt@{first.name}"][3::4] == ["36", "v1"]
    assert listed[f"mt@{second.name}"][-1] == "(last)"
    assert run("list", first.parent) == run("list", first.parent.parent)


def test_list_goes_on_past_a_damaged_version(two):
    overwrite(two[0] / "manifest.json", b"{")
    listed = run("list", two[0].parent.parent)
    assert "unreadable" in listed
    assert two[1].name in listed


def test_list_tells_an_empty_store_from_a_missing_one(tmp_path):
    assert "no artifact yet" in run("list", tmp_path)
    with pytest.raises(InputError, match="no store at"):
        run("list", tmp_path / "absent")


def test_show_gives_counts_settings_and_inputs(two):
    text = run("show", two[1].parent)
    assert ["valid", "toy", "de-en", "4", "0", "4"] in words(text)
    assert "filter.max_len: 6" in text
    assert "train.de" in text
    document = json.loads(run("show", two[1].parent, "--json"))
    assert document == json.loads((two[1] / "manifest.json").read_bytes())


def test_a_tag_moves_only_by_force(two):
    first, second = two
    run("tag", first, "v1")
    run("tag", first, "v1")
    with pytest.raises(InputError, match=f"is {first.name}. Pass --force"):
        run("tag", second, "v1")
    assert resolve(f"{first.parent}@v1") == first
    assert f"it was {first.name}" in run("tag", second.parent, "v1", "--force")
    assert resolve(f"{first.parent}@v1") == second


@pytest.mark.parametrize(
    "name", ["", "../up", "a/b", ".hidden", "a@b", "v1\n", "x" * 101, "deadbeef"]
)
def test_a_name_that_a_reference_could_not_hold_is_refused(two, name):
    with pytest.raises(InputError, match="tag"):
        run("tag", two[0], name)
    assert tags(two[0].parent) == {}


def test_a_tag_does_not_take_over_another_versions_prefix(two):
    first, second = two
    prefix = next(first.name[:n] for n in range(1, 7) if not second.name.startswith(first.name[:n]))
    with pytest.raises(InputError, match=f"now means version {first.name}"):
        run("tag", second, prefix)


def test_of_two_claims_to_one_tag_exactly_one_wins(two):
    from corpusmill.store.tag import tag

    for name in ("v1", "v2", "v3", "v4"):
        with ThreadPoolExecutor(2) as pool:
            claims = [pool.submit(tag, folder, name, force=False) for folder in two]
        (winner,) = (f for f, claim in zip(two, claims, strict=True) if not claim.exception())
        assert tags(winner.parent)[name] == winner.name


def test_verify_names_every_damaged_file(two):
    folder = two[0]
    assert "is intact" in run("verify", folder)
    flipped, cut = segment_path(folder), folder / "splits/train/classes.npy"
    lost = folder / "tokenizers/shared/dict.txt"
    overwrite(flipped, flipped.read_bytes()[:-1] + b"\x01")
    overwrite(cut, cut.read_bytes()[:-1])
    lost.unlink()
    with pytest.raises(InputError) as error:
        run("verify", folder)
    for fault in (f"{flipped} is damaged", f"{cut} has ", f"{lost} is missing"):
        assert fault in str(error.value)
    assert len(str(error.value).splitlines()) == 4


def test_verify_notices_an_edited_manifest_and_a_misnamed_folder(two):
    first, second = two
    with pytest.raises(InputError, match=f"holds version {first.name}"):
        run("verify", shutil.copytree(first, first.parent / ("0" * 16)))
    manifest = second / "manifest.json"
    overwrite(manifest, manifest.read_bytes().replace(b'"read": 4', b'"read": 5'))
    with pytest.raises(InputError, match=r"manifest\.json was changed"):
        run("verify", second)


def test_diff_names_the_setting_and_what_it_cost(two):
    long = sum(max(len(side.split()) for side in pair) > 6 for pair in PAIRS[:-4])
    text = run("diff", *two)
    assert "filter.max_len was not set and is now 6" in text
    assert f"train: rows kept went from 32 to {32 - long} (-{long})" in text
    assert f"train: rows dropped as max_len went from 0 to {long}" in text
    assert "Inputs: the same" in text
    assert "Both are version" in run("diff", two[1], two[1].parent)


def test_diff_names_the_changed_input_and_the_new_tokens(build):
    old = resolve(build(config(), files()) / "mt")
    edited = [("der Igel sieht den Ball", PAIRS[0][1]), *PAIRS[1:-4]]
    text = run("diff", old, build(config(), files(edited)) / "mt")
    assert "Settings: the same" in text
    assert "train.de changed" in text
    assert "train.en" not in text
    assert 'source and target: 1 token added: "Igel"' in text


def test_diff_compares_one_column_with_two(build):
    old = resolve(build(config(tokenizer={"source": WORDS, "target": WORDS}), files()) / "mt")
    text = run("diff", old, build(config(lang="de"), files()) / "mt")
    assert "lang was not set and is now de" in text
    assert "train.en was removed" in text
    assert "train.de" not in text


def test_diff_takes_another_member_of_one_archive_for_another_input(tmp_path):
    config, files = single({"type": "word"}), {"a.zip": zipped({"old": "a\n", "new": "b c\n"})}
    folders = []
    for member in "old", "new":
        config["corpora"]["text"]["splits"] = {"train": {"path": "a.zip", "member": member}}
        folders.append(resolve(build_in(tmp_path, config, files) / "lm"))
    assert "text train: a.zip/new was added (4 B)" in run("diff", *folders)
