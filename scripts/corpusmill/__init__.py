"""The build: from config.yaml and raw files to artifacts."""
