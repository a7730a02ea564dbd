"""What an artifact keeps of its build for new text: the recipe, the hook and the chat template."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from loaders.errors import InputError
from loaders.format.columns import Ragged
from loaders.format.manifest import CHAT_TEMPLATE, HOOK, Group, Manifest, check_files
from loaders.format.rows import Rows
from loaders.format.schema import TEXT
from loaders.migrations.artifacts import former_hook_file
from loaders.text.engines import engine_files
from loaders.text.hook import Hook, load_hook
from loaders.text.new_text import NewText, choose_group, make_rows, untrained_groups
from loaders.text.preferences import without_rejected
from loaders.tokenizer import Tokenizer, read_piece_ids

if TYPE_CHECKING:
    from loaders.text.chat import ChatFormat


class Preparer:
    """Makes rows of new text for one artifact. A dataset of preferences gives plain rows."""

    def __init__(
        self,
        manifest: Manifest,
        recipe: Mapping[str, Any],
        tokenizers: Mapping[str, Tokenizer],
        folder: Callable[[], Path],
    ) -> None:
        """`folder` returns the artifact's folder, and stages it again if that has gone."""
        self._manifest, self._recipe, self._folder = manifest, recipe, folder
        self._schema = manifest.row_schema.with_one_answer()
        self.tokenizers = dict(zip(self._schema.sides, tokenizers.values(), strict=False))
        self._groups = list(manifest.groups)
        if manifest.row_schema.is_preference:
            self._groups = [without_rejected(group) for group in manifest.groups]

    def rows(
        self,
        source: Iterable[Any],
        target: Iterable[str] | None,
        fields: Mapping[str, Iterable[Any]],
        pair: Sequence[str] | None,
        corpus: str | None,
        with_hook: bool | None,
        split: str,
        asks: bool = False,
    ) -> tuple[Rows, Group]:
        """Return the rows, and the group whose languages and tags they have.

        With `asks`, a conversation that awaits an answer gets the generation prompt.
        """
        if with_hook is None and self._manifest.hook:
            raise InputError(
                f"The build ran a hook on its text. Pass hook=True to treat new text alike, which "
                f"runs {self._folder() / self._hook_file}, or hook=False to do without it."
            )
        hook = self._hook if with_hook else None
        group = choose_group(self._groups_for(pair, corpus), pair, corpus, hook)
        white_space = self._recipe["white_space"][group.corpus]
        rows = make_rows(
            NewText.of(self._schema, source, target, fields, white_space),
            group,
            self.tokenizers,
            edits=self._manifest.edits,
            hook=hook,
            context=self._recipe["dataset"].get("context"),
            split=split,
            encode_chats=partial(self._encode_chats, asks=asks),
        )
        return rows, group

    def check_chat_arguments(self, names: Iterable[str]) -> None:
        """Refuse a dataset without conversations, or an argument that its template ignores."""
        if not self._schema.is_chat:
            raise InputError("This dataset has no conversations. Leave out tools and arguments.")
        self._chat.template.check_arguments(names)

    def _groups_for(self, pair: Sequence[str] | None, corpus: str | None) -> list[Group]:
        """Return the dataset's groups, with those of `pair` if it was not built for that."""
        groups, langs = self._groups, tuple(pair or ())
        is_pair = self._schema.is_pair and len(langs) == 2 and not isinstance(pair, str)
        if not is_pair or any(group.langs == langs for group in groups):
            return groups
        tokenizers = list(self.tokenizers.values())
        return groups + untrained_groups(groups, langs, corpus, self._recipe, tokenizers)

    def _encode_chats(self, texts: list[str], asks: bool) -> tuple[Ragged, Ragged]:
        """Return each conversation's ids and loss spans."""
        from loaders.text.chat import FramedRows

        rows, accepts = FramedRows(), self._chat_settings.get("left_out") == "accept"
        for number, text in enumerate(texts, 1):
            self._chat.add(rows, text, asks=asks)
            if (left_out := rows.left_out[-1]) and not accepts:
                raise InputError(
                    f"Conversation {number}: the chat template leaves out {left_out}. Remove "
                    "that from the conversation, or build with `chat: {left_out: accept}`."
                )
        pieces, loss = self._chat.encode(rows)
        ids = read_piece_ids(self.tokenizers[TEXT].path)
        return Ragged(ids[pieces.values], pieces.offsets), loss

    @cached_property
    def _chat_settings(self) -> dict[str, Any]:
        settings = self._recipe["dataset"]["chat"]
        return settings if isinstance(settings, dict) else {}

    @cached_property
    def _chat(self) -> "ChatFormat":
        from loaders.text.chat import ChatFormat

        files, settings = engine_files(self.tokenizers[TEXT].path), self._chat_settings
        source = (self._folder() / CHAT_TEMPLATE).read_bytes().decode("utf-8-sig")
        return ChatFormat(
            files, source, settings.get("learn", "all"), settings.get("arguments", {})
        )

    @property
    def _hook_file(self) -> str:
        return former_hook_file(self._manifest.files) or HOOK

    @cached_property
    def _hook(self) -> Hook | None:
        """The stored hook. The digests of its files are checked before any of them runs."""
        manifest, folder = self._manifest, self._folder()
        if manifest.hook is None:
            return None
        top = self._hook_file.partition("/")[0]
        files = {x: stored for x, stored in manifest.files.items() if x.partition("/")[0] == top}
        check_files(folder, replace(manifest, files=files), digests=True)
        return load_hook(folder / self._hook_file, manifest.hook, with_files=len(files) > 1)
