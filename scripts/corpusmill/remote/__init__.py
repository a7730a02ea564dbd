"""Inputs at s3://, gs:// and hf:// addresses: listing them, and keeping a copy of each."""
