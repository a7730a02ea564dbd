"""The commands, and all that is printed to a terminal."""

from corpusmill.cli.parser import main

__all__ = ["main"]
