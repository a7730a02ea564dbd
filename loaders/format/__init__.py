"""What an artifact is: its manifest, the schema of its rows, their columns, and references."""
