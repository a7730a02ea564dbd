"""A file for each format: its keys, its traits and its reading. `config.corpora` lists them."""
