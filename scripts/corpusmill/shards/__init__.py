"""The files that stages pass on in the work folder: a class for each, which reads and writes it."""
