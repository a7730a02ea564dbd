"""Inputs in a repository on Hugging Face's hub, whose own client pages, resumes and retries."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import unquote

from huggingface_hub import HfApi
from huggingface_hub.errors import RemoteEntryNotFoundError
from huggingface_hub.hf_api import RepoFile
from huggingface_hub.utils.tqdm import disable_progress_bars

from corpusmill.errors import is_full_disk
from corpusmill.files import scratch_folder
from corpusmill.remote.addresses import RemoteObject
from loaders.errors import InputError, without_url_secrets


class RepositoryService:
    lists_by_prefix: ClassVar[bool] = False

    def __init__(self, url: str) -> None:
        name, _, revision = url.removeprefix("hf://").partition("@")
        *kind, owner, name = name.split("/")
        self._url, self._name, self._revision = url, f"{owner}/{name}", unquote(revision) or None
        self._kind = kind[0].removesuffix("s") if kind else "model"
        self._api = HfApi()
        disable_progress_bars()  # there would be one for each file
        for handler in logging.getLogger("huggingface_hub").handlers:
            handler.addFilter(_hide_url_secrets)

    def listing(self, prefix: str, *, recursive: bool) -> Iterator[tuple[str, RemoteObject | None]]:
        with _explained(f"{self._url}/{prefix}"), suppress(RemoteEntryNotFoundError):
            for entry in self._api.list_repo_tree(
                self._name,
                prefix.removesuffix("/"),
                recursive=recursive,
                revision=self._commit,
                repo_type=self._kind,
            ):
                if isinstance(entry, RepoFile):
                    url = f"{self._url}/{entry.path}"
                    yield entry.path, RemoteObject(url, entry.size, entry.blob_id, self._commit)
                else:
                    yield entry.path, None

    def download(self, key: str, wanted: RemoteObject, target: Path) -> None:
        # In a folder of its own, the library keeps no second copy in the user's cache.
        with _explained(wanted.url), scratch_folder(target) as folder:
            fetched = self._api.hf_hub_download(
                self._name, key, repo_type=self._kind, revision=wanted.commit, local_dir=folder
            )
            Path(fetched).replace(target)

    @cached_property
    def _commit(self) -> str:
        """What the revision means now. Every listing is of this commit."""
        only: Any = ["sha"]  # or the reply lists every file. The library mistypes this argument
        found = self._api.repo_info(
            self._name, revision=self._revision, repo_type=self._kind, expand=only
        )
        return str(found.sha)


@contextmanager
def _explained(url: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub's, or its HTTP client's
        if is_full_disk(error):
            raise
        raise InputError(
            f"Cannot use {url}: {' '.join(str(error).split()).rstrip('.')}. Check the address and "
            "the network. A gated or private repository needs `hf auth login` or HF_TOKEN."
        ) from None


def _hide_url_secrets(record: logging.LogRecord) -> bool:
    """The library warns of a retry with its address, which the hub has signed."""
    record.msg, record.args = without_url_secrets(record.getMessage()), ()
    return True
