from pathlib import Path

REMOVED = Path(__file__).with_name("removed.txt").read_text().split()


def prepare(source, target, source_lang, target_lang, fields):
    if fields["url"] in REMOVED:
        return None
    return source.replace("e", "E"), target
