"""Read config.yaml as YAML 1.2 and validate it. Every fault is one message with its line."""

import json
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    Field,
    StrictBool,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.events import CollectionEndEvent, CollectionStartEvent
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from corpusmill.config.corpora import Corpus
from corpusmill.config.datasets import Dataset
from corpusmill.config.given_ids import check_given_ids
from corpusmill.config.locations import Download
from corpusmill.config.preferences import check_preferences
from corpusmill.config.training_split import check_rules_have_train, check_split_names
from corpusmill.models import TRAIN, Model, Name, Positive, Text
from corpusmill.rules.registry import RULES
from loaders.errors import InputError, without_url_secrets

MAX_BYTES = 2**20
MAX_DEPTH = 32
MAX_VALUES = 200_000  # with aliases expanded

_TAG = "tag:yaml.org,2002:"


class Config(Model):
    store: Text = "store"
    work: Text = "work"
    shard_mb: Annotated[Positive, Field(ge=0.0001)] = 64.0
    fork_server: StrictBool = True
    corpora: dict[Name, Corpus]
    datasets: Annotated[dict[Name, Dataset], Field(min_length=1)]

    @field_validator("datasets")
    @classmethod
    def _with_their_kinds(
        cls, datasets: dict[str, Dataset], info: ValidationInfo
    ) -> dict[str, Dataset]:
        corpora = info.data.get("corpora", {})
        return {name: x.of_corpora(corpora) for name, x in datasets.items()}

    @model_validator(mode="after")
    def _names_train_plainly(self) -> Self:
        for name, corpus in self.corpora.items():
            check_split_names(name, corpus)
        return self

    @model_validator(mode="after")
    def _supplies_every_dataset(self) -> Self:
        for name, dataset in self.datasets.items():
            for corpus in (*dataset.corpora, *dataset.compared_corpora):
                key = "corpora" if corpus in dataset.corpora else "clean.drop_eval_overlap.corpora"
                if corpus not in self.corpora:
                    hint = nearest(corpus, list(self.corpora))
                    raise ValueError(f"datasets.{name}.{key}: no corpus is {corpus!r}. {hint}")
                if corpus not in dataset.corpora and set(self.corpora[corpus].splits) == {TRAIN}:
                    raise ValueError(
                        f"datasets.{name}.{key}: {corpus!r} has only train, and other splits are "
                        "compared. Give its split another name, such as test"
                    )
            for corpus in dataset.corpora:
                try:
                    dataset.rules(self.corpora[corpus])
                except ValueError as error:
                    raise ValueError(f"corpora.{corpus}.clean, in {name}: {error}") from None
            check_preferences(name, dataset, self.corpora)
            groups = dataset.groups(self.corpora)
            dataset.row_schema(self.corpora)
            _check_documents(name, dataset, list(dataset.field_types(self.corpora)))
            for corpus in dataset.corpora:
                if self.corpora[corpus].is_chat != bool(dataset.chat):
                    raise ValueError(
                        f"datasets.{name} has `chat`, but the corpus {corpus!r} has no `messages`. "
                        "Give it `lang` and `messages`, or a dataset of its own"
                        if dataset.chat
                        else f"datasets.{name}: {corpus!r} has `messages`. Add `chat: true`"
                    )
                if all(group.corpus != corpus for group in groups):
                    has = self.corpora[corpus].pairs or self.corpora[corpus].languages
                    raise ValueError(
                        f"datasets.{name}: the corpus {corpus!r} has {json.dumps(has)} and so "
                        "supplies nothing. Correct the languages or leave it out"
                    )
            for lang in dataset.langs:
                if all(lang not in group.langs for group in groups):
                    raise ValueError(
                        f"datasets.{name}.lang: no corpus supplies {lang}. Add one that does or "
                        "leave the language out"
                    )
            for pair in dataset.listed_pairs:
                if all(group.langs[:2] != pair for group in groups):
                    raise ValueError(
                        f"datasets.{name}.pairs: no corpus supplies [{', '.join(pair)}]. Add one "
                        "that does or leave the pair out"
                    )
        return self

    @model_validator(mode="after")
    def _has_what_its_rules_judge(self) -> Self:
        usable: dict[str, set[str]] = {}  # by corpus: its fields, and its datasets' scores
        for name, dataset in self.datasets.items():
            for corpus, own in ((corpus, self.corpora[corpus]) for corpus in dataset.corpora):
                types = dataset.score_and_field_types(own)
                usable.setdefault(corpus, set()).update(types)
                for field, condition in dataset.conditions(own).items():
                    if field in types and (misfit := condition.misfit(types[field])):
                        raise ValueError(f"keep.{field}, for the corpus {corpus!r}: {misfit}")
            every = (dataset.score_and_field_types(self.corpora[x]) for x in dataset.corpora)
            _check_names(
                f"datasets.{name}", dataset.conditions(), {x for own in every for x in own}
            )
        for corpus, names in usable.items():
            if clean := self.corpora[corpus].clean:
                given = clean.model_dump().get("keep", {})
                _check_names(f"corpora.{corpus}", [x for x in given if given[x]], names)
        for name, dataset in self.datasets.items():
            check_rules_have_train(name, dataset, self.corpora)
            check_given_ids(name, dataset, self.corpora)
            for corpus in dataset.corpora:
                _check_corpus_can_be_judged(name, dataset, corpus, self.corpora[corpus])
        return self


def _check_corpus_can_be_judged(key: str, dataset: Dataset, name: str, corpus: Corpus) -> None:
    """Refuse a condition on a field that a corpus lacks, as its rows could all go or all stay."""
    known = {*dataset.score_and_field_types(corpus), *(x for rule in RULES for x in rule.scores)}
    unknown = [field for field in dataset.conditions(corpus) if field not in known]
    if unknown and TRAIN in corpus.splits:
        raise ValueError(
            f"datasets.{key}: the corpus {name!r} has no field or score {unknown[0]!r} for `keep` "
            "to judge. Add it to `fields` or `scores`. To keep that corpus's rows unjudged, give "
            f"it `clean: {{keep: {{{unknown[0]}: null}}}}`"
        )


def _check_documents(name: str, dataset: Dataset, fields: list[str]) -> None:
    if dataset.context and dataset.row_kind.is_preference:
        raise ValueError(f"datasets.{name}: `context` is not for rows with `rejected`. Delete it")
    for key, field in dataset.document_fields.items():
        if field not in fields:
            hint = nearest(field, fields) if fields else "Add it to a corpus's `fields`."
            raise ValueError(f"datasets.{name}.{key}: no corpus has the field {field!r}. {hint}")


def _check_names(key: str, names: Iterable[str], known: set[str]) -> None:
    for name in (name for name in names if name not in known):
        hint = nearest(name, sorted(known)) if known else "Add it to `fields` or `scores`."
        raise ValueError(f"{key}.clean.keep: no field or score is {name!r}. {hint}")


def nearest(word: str, known: list[str]) -> str:
    close = get_close_matches(word.lower(), known, 1)
    return f"Did you mean {close[0]!r}?" if close else f"Use one of: {', '.join(known)}."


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
        raise InputError(_explain(path, root, error.errors())) from None


def validated(settings: Mapping[str, Any], name: str) -> Config:
    """Of settings that another program has read, so that their lines are not known."""
    text = json.dumps(settings, default=str)
    try:
        return Config.model_validate(json.loads(text))
    except ValidationError as error:
        root = YAML(typ="safe", pure=True).compose(text)
        raise InputError(_explain(name, root, error.errors(), with_line=False)) from None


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


def _explain(
    path: Path | str, root: Node, errors: list[ErrorDetails], with_line: bool = True
) -> str:
    def located(error: ErrorDetails) -> tuple[list[str], int]:
        unknown = (error["ctx"]["key"],) if error["type"] == "unknown_key" else ()
        return _follow(root, (*error["loc"], *unknown))

    # A union fails once for each of its members: the deepest failure is the one that was meant.
    first = located(errors[0])[0]
    rivals = [error for error in errors if located(error)[0][: len(first)] == first]
    error = max(rivals, key=lambda error: len(located(error)[0]))
    keys, line = located(error)
    if not keys and error["type"] == "value_error":
        return f"{path}: {_problem(error)}"
    where = f"{path}, line {line}" if with_line else path
    return f"{where}: {'.'.join(keys) or 'the top level'}: {_problem(error)}"


def _follow(node: Node, location: tuple[int | str, ...]) -> tuple[list[str], int]:
    """The keys of a pydantic location that stand in the file, and the last one's line."""
    keys, line = [], 1
    for part in location:
        children: dict[int | str, tuple[Node, Node]] = {}
        if isinstance(node, MappingNode):
            children = {key.value: (key, value) for key, value in node.value}
        elif isinstance(node, SequenceNode):
            children = {number: (item, item) for number, item in enumerate(node.value)}
        if part in children:
            key, node = children[part]
            keys.append(str(part))
            line = key.start_mark.line + 1
    return keys, line


def _problem(error: ErrorDetails) -> str:
    context: dict[str, Any] = error.get("ctx", {})
    match error["type"]:
        case "unknown_key":
            return f"unknown key. {nearest(context['key'], context['known'])}"
        case "missing" if isinstance(error["loc"][-1], int):
            return "a pair has two languages, as in `pairs: [[de, en]]`."
        case "missing":
            return f"the key `{error['loc'][-1]}` is missing. Add it."
        case "union_tag_not_found":
            wanted = context["discriminator"].strip("'")
            typed = list(error["input"]) if isinstance(error["input"], dict) else []
            if close := get_close_matches(wanted, typed, 1):
                return f"unknown key {close[0]!r}. Did you mean {wanted!r}?"
            return f"the key `{wanted}` is missing. Add it."
        case "union_tag_invalid":
            known = context["expected_tags"].replace("'", "").split(", ")
            name = context["discriminator"].strip("'")
            return f"unknown {name} {context['tag']!r}. {nearest(context['tag'], known)}"
        case _ if error["input"] is None:
            return "the value is missing. Give one, or delete the key."
        case "int_type" | "float_type" if isinstance(error["input"], str):
            return f"{error['input']!r} is text. Write a number, without quotes or separators."
        case "string_type" if isinstance(error["input"], int | float):
            return "this must be text. Put it in quotes."
        case "string_pattern_mismatch":
            return f"{error['input']!r} is not a name. Use letters, digits and _ . + - only."
        case "tuple_type" if "pairs" in error["loc"]:
            return "write a list of pairs, as in `pairs: [[de, en]]`, or `pairs: all`."
        case "model_type" | "model_attributes_type" | "dict_type":
            error = error | {"msg": "Input should be keys with values, as in {key: value}"}
        case "value_error":
            message = str(context["error"])
            return message if message[-1] in ".?" else f"{message}."
    given = without_url_secrets(repr(error["input"]))  # before it is cut, and so no longer a URL
    return f"{error['msg'].replace('Input', 'the value')}, not {given:.60}."
