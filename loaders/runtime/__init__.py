"""What all loaders share: epochs, ranks, prefetch, devices and state."""
