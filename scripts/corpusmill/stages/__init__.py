"""A file for each rule: what its task is told, and `run(task, output, threads)`.

A task holds all that its result depends on, and so all that its key hashes.
"""
