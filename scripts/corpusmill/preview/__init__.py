"""The rules on text, tried on a sample by the build's own stages: `corpusmill preview`."""
