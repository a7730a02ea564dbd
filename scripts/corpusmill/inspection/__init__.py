"""What looks wrong in a dataset that could be built: the warnings that end a build."""
