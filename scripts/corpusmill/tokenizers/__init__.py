"""Making tokenizers, and running them on whole columns."""
