"""The text that is tokenized for a shard: its rows, with their prefixes and their template."""

from corpusmill.shards.text import NO_COLUMN, TextShard
from loaders.format.manifest import Group
from loaders.format.schema import PROMPT, REJECTED, SOURCE, TARGET, Schema
from loaders.text.pair_template import PairTemplate, for_rejected


def tokenized_texts(schema: Schema, group: Group, prepared: TextShard) -> dict[str, TextShard]:
    """Return the text of each column of ids that has any.

    Only a hook, a prefix or a template gives text to a column that is not a side.
    """
    prefixes = dict(zip(schema.sides, group.texts, strict=False))
    if group.template:
        template, prefix = PairTemplate.of(group.template), prefixes.get(TARGET, "")
        texts = {
            SOURCE: prepared.column(NO_COLUMN),
            TARGET: prepared.joined(template.row).after(prefix),
            PROMPT: prepared.joined(template.prompt).as_prompt().after(prefix),
        }
        if schema.is_preference:
            texts[REJECTED] = prepared.joined(for_rejected(template.row)).after(prefix)
        return texts
    columns, texts = dict(zip(schema.sides, prepared.columns, strict=True)), {}
    for name in schema.of_kind("ids"):
        prefix = prefixes.get(schema.sides[schema.side_number(name)], "")
        if name in columns:
            texts[name] = prepared.column(columns[name]).after(prefix)
        elif name in prepared.others or prefix:
            texts[name] = prepared.prompt(name if name in prepared.others else None, prefix)
    return texts
