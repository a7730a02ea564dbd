"""config.yaml: its models, and reading it."""
