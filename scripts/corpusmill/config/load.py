"""Read config.yaml as YAML 1.2 and validate it. Every fault is one message with its line."""

import json
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.events import CollectionEndEvent, CollectionStartEvent
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from corpusmill.config.locations import Download
from corpusmill.config.messages import first_fault
from corpusmill.config.whole import Config
from loaders.errors import InputError

MAX_BYTES = 2**20
MAX_DEPTH = 32
MAX_VALUES = 200_000  # with aliases expanded

_TAG = "tag:yaml.org,2002:"


def schema() -> str:
    """workflow/config.schema.json, for editors."""
    return json.dumps(Config.model_json_schema(), indent=1) + "\n"


def load_config(path: Path) -> Config:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(
            f"{path}: {error.strerror}. Name a config with --config, or run `corpusmill init`."
        ) from None
    try:
        root = _compose(content, path)
        data = YAML(typ="safe", pure=True).constructor.construct_document(root)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        if "\xa0".encode() in content:
            line = content.count(b"\n", 0, content.index("\xa0".encode())) + 1
            problem = f"{problem} (line {line} has a no-break space, which is not a space in YAML)"
        raise InputError(
            f"{where}: {problem}. Write YAML in UTF-8, each key once, indented with spaces."
        ) from None
    try:
        return Config.model_validate(data)
    except ValidationError as error:
        raise InputError(first_fault(path, root, error.errors())) from None


def validated(settings: Mapping[str, Any], name: str) -> Config:
    """Return the config from settings that another program has read, whose lines are unknown."""
    text = json.dumps(settings, default=str)
    try:
        return Config.model_validate(json.loads(text))
    except ValidationError as error:
        root = YAML(typ="safe", pure=True).compose(text)
        raise InputError(first_fault(name, root, error.errors(), with_line=False)) from None


def _compose(content: bytes, path: Path) -> Node:
    """The document's tree, within the limits. Keys and dates stay the text that was typed."""
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES:,} bytes. Name many files with a glob.")
    depth = 0
    for event in YAML(typ="safe", pure=True).parse(content):
        depth += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
        if depth > MAX_DEPTH:
            line = event.start_mark.line + 1
            raise InputError(f"{path}, line {line}: nested over {MAX_DEPTH} deep. Flatten it.")
    root: Node | None = YAML(typ="safe", pure=True).compose(content)
    if not isinstance(root, MappingNode):
        raise InputError(f"{path} is not a config: it needs `corpora:` and `datasets:`.")
    pending: list[Node] = [root]
    for _ in range(MAX_VALUES):
        if not pending:
            return root
        node = pending.pop()
        if isinstance(node, MappingNode):
            _refuse_url_cut_by_comma(node, path)
            for key, value in node.value:
                if not isinstance(key, ScalarNode):
                    line = key.start_mark.line + 1
                    raise InputError(f"{path}, line {line}: a key must be a name. Quote it.")
                if key.tag != f"{_TAG}merge":
                    key.tag = f"{_TAG}str"
                pending.append(value)
        elif isinstance(node, SequenceNode):
            pending += node.value
        elif node.tag in (f"{_TAG}timestamp", f"{_TAG}value"):
            node.tag = f"{_TAG}str"
    raise InputError(f"{path} expands to over {MAX_VALUES:,} values. Use fewer aliases.")


def _refuse_url_cut_by_comma(mapping: MappingNode, path: Path) -> None:
    """Within { }, YAML takes the rest of such a URL for a key, which a message would then show."""
    for (name, url), (key, value) in pairwise(mapping.value if mapping.flow_style else ()):
        if not all(isinstance(node, ScalarNode) for node in (url, key, value)):
            continue
        is_url = name.value == "url" or "://" in url.value or "?" in url.value
        if is_url and not (url.style or value.value or key.value in Download.model_fields):
            raise InputError(
                f"{path}, line {key.start_mark.line + 1}: a comma ends the URL here, and what "
                "follows it has no value. Put the whole URL in quotes."
            )
