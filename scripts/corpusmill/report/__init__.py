"""The account of an artifact's rows: `corpusmill dropped` and `corpusmill report`."""
