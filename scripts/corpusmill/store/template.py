"""A dataset's chat template, from the file that holds it."""

import json
from pathlib import Path

from corpusmill.config.recipe import File, InputFiles
from loaders.errors import InputError
from loaders.format.manifest import CHAT_TEMPLATE

TOKENIZER_CONFIG = "tokenizer_config.json"


def template_source(file: File, is_config: bool) -> str:
    try:
        text = file.checked().read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("the chat template is not UTF-8. Save it as UTF-8.") from None
    found = json.loads(text).get("chat_template") if is_config else text
    if isinstance(found, list):
        named = {item["name"]: item["template"].removesuffix("\n") for item in found}
        found = named.get("default")
        if found and "tool_use" in named:
            found = f"{{% if tools +%}}{named['tool_use']}{{%+ else +%}}{found}{{%+ endif %}}"
    if not found:
        raise InputError(
            "there is no chat template. Name an instruction-tuned model's tokenizer, or a "
            "template with `chat: {template: FILE}`."
        )
    return str(found)


def copy_template(source: InputFiles, folder: Path) -> None:
    """A file of its own stays as it is, so that `rebuild` finds it here."""
    ((role, file),) = source.files.items()
    is_config = role == TOKENIZER_CONFIG
    content = template_source(file, True).encode() if is_config else file.checked().read_bytes()
    (folder / CHAT_TEMPLATE).write_bytes(content)
