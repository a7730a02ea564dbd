"""The text that is tokenized for a shard: its rows, with their prefixes and their template."""

from corpusmill.shards.text import NO_COLUMN, TextShard
from loaders.format.manifest import Group
from loaders.format.schema import PROMPT, SOURCE, TARGET, Schema
from loaders.text.pair_template import PairTemplate


def tokenized_texts(
    schema: Schema, group: Group, read: TextShard, prepared: TextShard
) -> dict[str, TextShard]:
    """Return the text of each column of ids that has any.

    Only a hook, a prefix or a template gives text to a column that is not a side.
    """
    prefixes = dict(zip(schema.sides, group.texts, strict=False))
    if group.template:
        template, prefix = PairTemplate.of(group.template), prefixes.get(TARGET, "")
        return {
            SOURCE: prepared.column(NO_COLUMN),
            TARGET: prepared.joined(template.row).after(prefix),
            PROMPT: prepared.joined(template.prompt).as_prompt().after(prefix),
        }
    as_read, texts = dict(zip(schema.sides, read.columns, strict=True)), {}
    for name in schema.of_kind("ids"):
        side = schema.sides[schema.side_number(name)]
        column, prefix = as_read.get(name) if prepared == read else name, prefixes.get(side, "")
        if column and name == side:
            texts[name] = prepared.column(column).after(prefix)
        elif column or prefix:
            texts[name] = prepared.prompt(column, prefix)
    return texts
