"""A dataset's chat template, from the files that hold it."""

import json
from pathlib import Path

from corpusmill.config.recipe import File, InputFiles
from corpusmill.tokenizers.layouts import TOKENIZER_CONFIG
from loaders.errors import InputError
from loaders.format.manifest import CHAT_TEMPLATE

TOOL_USE = "additional_chat_templates/tool_use.jinja"  # where `save_pretrained` writes it
_ORIGINALS = "chat_templates"  # an artifact's folder for the files of a template in two parts


def template_source(source: InputFiles) -> str:
    """Return one template. Of a model's named ones, `tool_use` serves conversations with tools."""
    if TOKENIZER_CONFIG in source.files:
        found = json.loads(_text(source.files[TOKENIZER_CONFIG])).get("chat_template")
        is_named = isinstance(found, list)
        named = {x["name"]: x["template"] for x in found} if is_named else {"default": found}
    else:
        names = {CHAT_TEMPLATE: "default", TOOL_USE: "tool_use"}
        named = {names[role]: _text(file) for role, file in source.files.items()}
    if not named.get("default"):
        raise InputError(
            "there is no chat template. Name an instruction-tuned model's tokenizer, or a "
            "template with `chat: {template: FILE}`."
        )
    if "tool_use" not in named:
        return str(named["default"])
    # Jinja drops the line break that ends a template.
    default, tool_use = (named[name].removesuffix("\n") for name in ("default", "tool_use"))
    return f"{{% if tools +%}}{tool_use}{{%+ else +%}}{default}{{%+ endif %}}"


def _text(file: File) -> str:
    try:
        return file.checked().read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("the chat template is not UTF-8. Save it as UTF-8.") from None


def copy_template(source: InputFiles, folder: Path) -> None:
    """A template's own files are stored as they are, so that `rebuild` finds them here."""
    if list(source.files) == [CHAT_TEMPLATE]:
        (folder / CHAT_TEMPLATE).write_bytes(source.files[CHAT_TEMPLATE].checked().read_bytes())
        return
    (folder / CHAT_TEMPLATE).write_bytes(template_source(source).encode())
    if TOOL_USE in source.files:
        (folder / _ORIGINALS).mkdir()
        for role, file in source.files.items():
            (folder / _ORIGINALS / Path(role).name).write_bytes(file.checked().read_bytes())
