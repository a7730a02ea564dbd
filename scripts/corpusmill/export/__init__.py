"""`corpusmill export`: an artifact in the formats of other tools."""
