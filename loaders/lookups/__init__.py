"""Questions about a run, which move nothing: what was in a batch, when a row came, how much."""
