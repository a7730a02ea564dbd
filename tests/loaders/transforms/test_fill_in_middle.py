"""FillInMiddle against Megatron-LM's layout: three parts that are each tokenized alone."""

from collections import Counter
from itertools import chain, groupby

import pytest

from loaders import CausalLoader, InputError, PackedLoader, WindowLoader
from loaders.transforms import Casing, FillInMiddle
from tests.building import single, slow
from tests.loaders.making import counting
from tests.loaders.transforms.drawing import FIM, built, distance, texts

CODE = "def größe(xs):\n    return  len(xs) + 12345  # 漢字 🙂, isn't it?\n\n"


def rows_of(view):
    loader = CausalLoader(view, batch_size=100, bos=False, shuffle=False)
    return [
        ids[: sum(mask) - 1]
        for batch in loader
        for ids, mask in zip(
            batch["input_ids"].tolist(), batch["attention_mask"].tolist(), strict=True
        )
    ]


def marks(tokenizer):
    return [tokenizer.dictionary.index(symbol) for symbol in FIM]


def parts_of(row, tokenizer):
    """Return the ids after the mark of the prefix, of the middle and of the suffix."""
    prefix, middle, suffix = map(row.index, marks(tokenizer))
    assert prefix == 0 < suffix < middle
    return row[1:suffix], row[middle + 1 :], row[suffix + 1 : middle]


@pytest.mark.parametrize("name", ["bytelevel", slow("gpt2"), slow("smollm2")])
def test_both_orders_have_the_ids_of_three_parts_that_are_cut_at_any_characters(name):
    data, cuts = texts(name), Counter()
    split, own = data.make_split([CODE] * 400), data.tokenizers["text"]
    before_prefix, before_middle, before_suffix = marks(own)
    orders = (rows_of(split.transform(FillInMiddle(1, suffix_first))) for suffix_first in (0, 1))
    for row, suffix_first in zip(*orders, strict=True):
        prefix, middle, suffix = parts = parts_of(row, own)
        written = [own.decode(part) for part in parts]
        assert "".join(written) == CODE and list(parts) == list(map(own.encode, written))
        assert suffix_first == [
            before_prefix,
            before_suffix,
            *suffix,
            before_middle,
            *prefix,
            *middle,
        ]
        cuts.update([len(written[0]), len(CODE) - len(written[2])])
    assert cuts.keys() == set(range(len(CODE) + 1))
    assert distance(cuts, Counter(cuts.keys())) < 0.16


@pytest.mark.parametrize("name", ["bpe", slow("t5")])
def test_a_tokenizer_that_adds_a_space_to_a_text_adds_none_to_a_part(name):
    data = texts(name)
    split, own = data.make_split([CODE] * 100), data.tokenizers["text"]
    rows = rows_of(split.transform(FillInMiddle(1, 0)))
    assert {own.decode(chain(*parts_of(row, own))) for row in rows} == {
        own.decode(split[0]["text"])
    }
    assert len({len(own.decode(parts_of(row, own)[0])) for row in rows}) > 25


def test_a_word_is_not_cut_where_its_parts_would_be_other_words():
    data = built(single({"type": "word"}, symbols=FIM), "lm", {"train.txt": "in to into"})
    split, own = data.make_split(["into"] * 50), data.tokenizers["text"]
    rows = rows_of(split.transform(FillInMiddle(1, 0)))
    assert {own.decode(chain(*parts_of(row, own))) for row in rows} == {"into"}


def test_each_piece_of_a_packed_row_is_filled_by_itself_and_no_text_is_lost():
    split = texts("bytelevel")["train"][:100]
    own, view = split.tokenizers["text"], split.transform(FillInMiddle(0.6, 0))
    loader = PackedLoader(view, batch_size=4, seq_len=200, bos=True, isolate=True, static=True)
    letters, is_filled, real, shapes = Counter(), [], [], set()
    for batch in loader:
        shapes.add((batch["input_ids"].shape, batch["cu_seq_lens_q"].shape))
        for labels in batch["labels"].tolist():
            real.append(sum(id >= 0 for id in labels) / 200)
            for piece in (list(run) for is_label, run in groupby(labels, (0).__le__) if is_label):
                is_filled.append(bool(set(piece) & set(marks(own))))
                ids = chain(*parts_of(piece, own)) if is_filled[-1] else piece
                letters.update("".join(own.dictionary[id] for id in ids if id != own.eos_id))
    assert letters == Counter(
        "".join(own.dictionary[id] for x in split for id in x["text"].tolist())
    )
    assert sum(is_filled) / len(is_filled) == pytest.approx(0.6, abs=0.12)
    assert sorted(real)[len(real) // 2] > 0.8 and len(shapes) == 1


def test_rows_that_have_no_room_are_refused_and_rows_with_much_are_warned_of():
    split = texts("bytelevel")["train"]
    view = split.transform(FillInMiddle())
    with pytest.raises(InputError, match="Leave cut out"):
        PackedLoader(view, batch_size=1, seq_len=64, cut=True)
    with pytest.raises(InputError, match="Use PackedLoader or CausalLoader"):
        WindowLoader(view, batch_size=1, seq_len=64)
    with pytest.raises(InputError, match="List <fim_prefix>"):
        counting([3]).transform(FillInMiddle())
    with pytest.warns(match="of each row will be padding"):
        PackedLoader(split[4:].transform(Casing(upper=0.05)), batch_size=1, seq_len=256)
