import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

from loaders import Dictionary, InputError, load
from loaders.dictionary import SpecialIds
from tests.building import sample, single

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


@pytest.mark.parametrize(
    ("name", "content", "tokens", "roles"),
    [
        ("dict.txt", "no 0\n1.0 -1\n", "<s> <pad> </s> <unk> no 1.0", (1, 0, 2, 3)),
        ("src.vocab", "no\t7\r\n1.0\t3\r\n", "<unk> <blank> <s> </s> no 1.0", (1, 2, 3, 0)),
        ("m.vocab", "<unk>\t0\n<s>\t0\n</s>\t0\nno\t-0\n", "<unk> <s> </s> no", (None, 1, 2, 0)),
        ("v.yml", '</s>: 0\n<unk>: 1\nno: 3\n"\\x23": 2', "</s> <unk> # no", (None, None, 0, 1)),
        ("v.json", '{"</s>": 0, "no": 2, "<pad>": 1}', "</s> <pad> no", (1, None, 0, None)),
    ],
)
def test_another_tools_vocabulary_keeps_its_ids(tmp_path, name, content, tokens, roles):
    (tmp_path / name).write_text(content)
    Dictionary.load(tmp_path / name).save(tmp_path / "again.json")  # as a dict.txt, by any name
    for loaded in (Dictionary.load(tmp_path / own) for own in (name, "again.json")):
        assert (loaded.tokens, loaded.special_ids) == (tokens.split(), SpecialIds(*roles))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("v", "a\t1\nb 1\n", "line 2: 'b 1' is not a token, a tab"),
        ("v", "a\t1\na\t1\n", "line 2: 'a' already has an id"),
        ("v.json", '{"</s>": 0, "a": 2}', "no token the id 1"),
        ("v.json", '{"a": 0}', "has no </s>"),
        ("v.json", '{"a": 0', "cannot be parsed"),
        ("v.yml", "- a\n- b", "not a mapping"),
    ],
)
def test_a_bad_vocabulary_is_refused_by_cause(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        Dictionary.load(tmp_path / name)


def test_a_build_with_sentencepieces_own_vocab_has_its_ids(build, tmp_path):
    SentencePieceTrainer.train(
        sentence_iterator=iter(sample("train.en")),
        model_prefix=tmp_path / "m",
        vocab_size=120,
        minloglevel=2,
    )
    config = single({"type": "pretrained", "path": "m.model"}, dictionary={"path": "m.vocab"})
    data = load(build(config, {"train.txt": "A dog runs.\n"}) / "lm")
    wanted = SentencePieceProcessor(str(tmp_path / "m.model")).encode("A dog runs.")
    assert data["train"][0]["text"].tolist() == wanted
    assert len(data.tokenizers["text"]) == 120
