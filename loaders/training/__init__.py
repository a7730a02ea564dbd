"""What `loaders.trainer` is made of. Only it imports `transformers`."""
