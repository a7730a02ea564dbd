"""Looking for text in every byte of some files, however it is packed, escaped or tokenized."""

import html
import json
from contextlib import suppress
from urllib.parse import unquote

import numpy as np
import pyarrow.parquet as pq


def readings(path, tokenizers):
    """Yield the file as text, in each way in which it could hold some."""
    content = path.read_bytes()
    text = content.decode(errors="replace")
    yield from (str(path.name), text, unquote(html.unescape(text)))
    with suppress(ValueError):
        yield json.dumps(json.loads(content), ensure_ascii=False)
    if path.suffix == ".parquet":
        rows = pq.read_table(path).to_pylist()
        yield json.dumps(rows, ensure_ascii=False)
        lists = (x for row in rows for name, x in row.items() if name.endswith("ids") and x)
        content = np.array([id for ids in lists for id in ids], "<u2").tobytes()
    if path.suffix in (".npy", ".safetensors", ".bin", ".parquet"):
        for dtype in map(np.dtype, ("<u2", "<i4")):
            ids = np.frombuffer(content, dtype, len(content) // dtype.itemsize).astype(np.int64)
            for tokenizer in tokenizers:
                yield tokenizer.decode(ids[(ids >= 0) & (ids < len(tokenizer))])


def found_in(folder, strings, tokenizers=()):
    """Return, for each of the strings that any file holds, the names of those files."""
    found = {}
    for path in sorted(path for path in folder.rglob("*") if path.is_file()):
        text = "\n".join(readings(path, tokenizers))
        for string in strings:
            if string in text:
                found.setdefault(string, []).append(str(path.relative_to(folder)))
    return found


class FolderBucket:
    """What `push` needs of a bucket, in a local folder."""

    def __init__(self, folder):
        self.url, self.folder = "s3://bucket", folder

    def sizes(self, key):
        return {}

    def read(self, key):
        return None

    def upload(self, path, key):
        self.write(key, path.read_bytes())

    def write(self, key, content):
        (self.folder / key).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / key).write_bytes(content)
