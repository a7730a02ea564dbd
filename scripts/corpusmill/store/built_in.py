"""Where a dataset was last built. The note lies beside its versions, and is part of none."""

import os
from dataclasses import dataclass
from pathlib import Path

from corpusmill.files import read_checked, write_checked

_NOTE = ".built-in"


@dataclass(frozen=True)
class ProjectFolders:
    base: Path  # the config's folder, at which a recipe's paths start
    work: Path


def note_folders(dataset: Path, folders: ProjectFolders) -> None:
    """The paths are relative, so that they hold when the project moves with its store."""
    paths = (os.path.relpath(x.resolve(), dataset.resolve()) for x in (folders.base, folders.work))
    write_checked(dataset / _NOTE, list(paths))


def noted_folders(dataset: Path) -> ProjectFolders | None:
    noted = read_checked(dataset / _NOTE)
    return ProjectFolders(*((dataset / path).resolve() for path in noted)) if noted else None


def project_folders(artifact: Path) -> list[ProjectFolders]:
    """Return where an artifact's inputs and intermediates may be: as noted, or else here."""
    here = ProjectFolders(Path.cwd(), Path.cwd() / "work")
    noted = noted_folders(artifact.resolve().parent)
    return [noted, here] if noted and noted != here else [here]
