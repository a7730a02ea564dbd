import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loaders import Dictionary, InputError
from loaders.dictionary import SpecialIds

TOKENS = st.text(min_size=1, max_size=4) | st.sampled_from(
    ["<s>", "<unk>", " ", "\n", "\\n", "\r", "a b", "\t", "\xa0", "\ufeff", "#fairseq:overwrite"]
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.tuples(TOKENS, st.integers(0, 9)), min_size=1), st.booleans())
def test_saving_and_loading_keeps_every_id(tmp_path_factory, entries, own_roles):
    path = tmp_path_factory.mktemp("d") / "dict.txt"
    roles = SpecialIds(eos=0) if own_roles else SpecialIds(bos=0, pad=1, eos=2, unk=3)
    saved = Dictionary([t for t, _ in entries], [c for _, c in entries], roles)
    saved.save(path)
    loaded = Dictionary.load(path)
    assert (loaded.tokens, loaded.counts, loaded.special_ids) == (saved.tokens, saved.counts, roles)


def test_a_real_fairseq_dictionary_is_saved_byte_for_byte(shared, tmp_path):
    real = shared / "data/fairseq/data-bin/dict.de.txt"
    dictionary = Dictionary.load(real)
    dictionary.save(tmp_path / "dict.txt")
    assert len(dictionary) == 9388 + 4
    assert [p.read_bytes() for p in tmp_path.iterdir()] == [real.read_bytes()]


def test_counts_of_zero_and_overwrites_keep_their_ids_however_the_file_was_saved(tmp_path):
    path = tmp_path / "dict.txt"
    path.write_bytes("\ufeffa 5\r\nb 0\ra 1 #fairseq:overwrite\r\n\r\n".encode())
    dictionary = Dictionary.load(path)
    assert dictionary.tokens[4:] == ["a", "b", "a"]
    assert [dictionary.index(token) for token in "abc"] == [6, 5, 3]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a 1\nb\n", "line 2: 'b' is not a token, a space and a count"),
        (b"a 1\n\nb 1\n", "line 2"),
        (b"a 1\na 2\n", "line 2: 'a' already has an id"),
        (b"a 1\n\xe4 2\n", "line 2: not UTF-8"),
    ],
)
def test_a_bad_line_is_named(tmp_path, content, message):
    (tmp_path / "dict.txt").write_bytes(content)
    with pytest.raises(InputError, match=f"dict.txt, {message}"):
        Dictionary.load(tmp_path / "dict.txt")


def test_a_foreign_file_beside_a_dictionary_is_named(tmp_path):
    (tmp_path / "d.txt").write_text("a 1")
    (tmp_path / "d.txt.json").write_text('{"a": 4}')
    with pytest.raises(InputError, match=r"d\.txt\.json was not saved with"):
        Dictionary.load(tmp_path / "d.txt")


def test_a_filler_can_be_renamed_but_a_special_token_cannot():
    dictionary = Dictionary()
    dictionary.add("word", 2)
    dictionary.pad_to(8)
    dictionary[7] = "<lang:br>"
    assert (len(dictionary), dictionary.index("<lang:br>")) == (8, 7)
    assert "<filler_7>" not in dictionary
    with pytest.raises(InputError, match="special"):
        dictionary[2] = "<end>"
    with pytest.raises(InputError, match="already has id 4"):
        dictionary[6] = "word"
