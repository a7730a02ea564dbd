"""Choosing a split's rows, looking at them, and keeping them near at hand."""
