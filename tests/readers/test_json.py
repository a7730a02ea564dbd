import json
import random

import pytest

from corpusmill.readers import limits, read
from corpusmill.readers.formats.json import Json
from loaders import InputError

CORPUS = Json(format="json", columns={"en": "a.text"}, fields={"id": "id"}, splits={"train": "x"})


def rows(tmp_path, content):
    (path := tmp_path / "x.json").write_text(content)
    blocks = read(CORPUS, {"data": path}, ["en"])
    columns = ((b.lines.tolist(), b.texts[0].to_pylist(), b.fields[0].to_pylist()) for b in blocks)
    return [row for own in columns for row in zip(*own, strict=True)]


@pytest.mark.parametrize("block_bytes", [1, 7, 100, 2**20])
@pytest.mark.parametrize("indent", [None, 2])
def test_an_array_reads_alike_wherever_its_blocks_end(tmp_path, monkeypatch, block_bytes, indent):
    monkeypatch.setattr(limits, "BLOCK_BYTES", block_bytes)
    rng = random.Random(0)
    texts = ["".join(rng.choices('a é😀"\\]},\n', k=rng.randrange(40))) for _ in range(50)]
    records = [{"a": {"text": t}, "id": n, "x": [1.5e-7, None, False]} for n, t in enumerate(texts)]
    wanted = [(n + 1, text, str(n)) for n, text in enumerate(texts)]
    assert rows(tmp_path, json.dumps(records, indent=indent) + "\n") == wanted
    assert rows(tmp_path, " [ ] ") == []


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a": {"text": ""}}\n{"a": {"text": ""}}', "line 2: .* follows the object.*: jsonl"),
        ('[{"a": {"text": ""}},\n{"b": 1}]', "line 2, record 2: no field 'a.text'"),
        ('[{"a": {"text": ""}},\n\n{"a": "cu', "line 3: not valid JSON.*cut short"),
        ('[{"a": {"text": ""}}', "line 1: the JSON ends here"),
        ('[{"a": {"text": ""}}]\n[]', r"line 2: '\[\]' follows the array"),
        ('["text"]', "record 1: starts with .*, not with an object"),
        ('[{"a":' + "[" * 100_000, "nested deeper"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        rows(tmp_path, content)
