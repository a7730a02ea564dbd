"""The store: publishing artifacts, and the commands that read and tidy them."""
