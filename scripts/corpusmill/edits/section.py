"""The config's section `edit`, which has a key for each edit of the registry."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator, Discriminator, Tag, create_model

from corpusmill.edits.registry import EDITS
from corpusmill.models import Model, refuse_unknown_keys
from loaders.format.manifest import Manifest
from loaders.text.edits.base import Edit


def _spelt_out(edit: type[Edit], value: Any) -> Any:
    if edit.listed_setting and isinstance(value, list | str):
        return {edit.listed_setting: [value] if isinstance(value, str) else value}
    return refuse_unknown_keys(edit, value)


def _key(edit: Any) -> tuple[Any, bool]:
    """Return the type and the default of a key that is `true`, `false` or the edit's settings."""
    written = edit
    if edit.listed_setting:
        written = edit | edit.model_fields[edit.listed_setting].annotation
    spelt_out = BeforeValidator(partial(_spelt_out, edit), json_schema_input_type=written)
    settings: Any = Annotated[edit, spelt_out, Tag("long")]
    form = Discriminator(lambda value: "short" if isinstance(value, bool) else "long")
    return Annotated[Annotated[bool, Tag("short")] | settings, form], False


if TYPE_CHECKING:
    _EditKeys = Model
else:
    _EditKeys = create_model("EditKeys", __base__=Model, **{x.key: _key(x) for x in EDITS})


class Edits(_EditKeys):
    @property
    def chain(self) -> list[Edit]:
        """These are the edits that are on, in order."""
        given = ((edit, getattr(self, edit.key)) for edit in EDITS)
        return [edit() if value is True else value for edit, value in given if value is not False]


def edits_of_all_text(manifest: Manifest) -> list[Edit]:
    """Return those of an artifact that new text gets too. No other bears on what is concealed."""
    settings = {key: value for key, value in manifest.edits.items() if value is not None}
    return Edits.model_validate(settings).chain
