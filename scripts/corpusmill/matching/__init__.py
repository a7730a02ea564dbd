"""Searches across all shards, in flat memory, that rules and edits share. Each writes `Links`."""
