"""Reading a corpus in a test, the way a build does."""

import io
import tarfile
import zipfile
from pathlib import Path

from pydantic import TypeAdapter

from corpusmill import readers
from corpusmill.config.corpora import Corpus

CORPUS = TypeAdapter(Corpus)


def corpus(format, train, **keys):
    if format in ("lines", "documents", "leipzig", "warc"):
        keys.setdefault("lang", "de")
    if format in ("parallel", "tmx"):
        keys.setdefault("langs", ["de", "en"])
    return CORPUS.validate_python({"format": format, "splits": {"train": train}, **keys})


def write(folder, files):
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def locate(model, base, langs=None, cache=None):
    return readers.locate(model, "train", langs or model.languages, base, cache or base / ".cache")


def names(source):
    members = {role: source.files[role] / member.name for role, member in source.members.items()}
    return source.files | members


def numbered(model, base, langs=None, cache=None):
    """(line, texts, fields) for each row of `train`."""
    rows = []
    for source in locate(model, base, langs, cache):
        for block in readers.read(model, names(source), langs or model.languages):
            assert block.lines.dtype == "int64" and len(block.lines)
            for texts in block.texts:
                texts.validate(full=True)
                assert str(texts.type) == "large_string" and not texts.null_count
            columns = (texts.to_pylist() for texts in (*block.texts, *block.fields))
            rows += zip(block.lines.tolist(), *columns, strict=True)
    return rows


def texts(model, base, langs=None, cache=None):
    return [row[1:] for row in numbered(model, base, langs, cache)]


def _bytes(content):
    return content.encode() if isinstance(content, str) else content


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(files, compression="gz"):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode=f"w:{compression}") as archive:
        for name, content in files.items() if isinstance(files, dict) else files:
            member = tarfile.TarInfo(name)
            if isinstance(content, Path):
                member.type, member.linkname, content = tarfile.SYMTYPE, str(content), b""
            member.size = len(_bytes(content))
            archive.addfile(member, io.BytesIO(_bytes(content)))
    return buffer.getvalue()
