"""What training imports: artifacts, their splits, and loaders of batches."""
