"""A file for each stage: a `Task`, with all that its result depends on and the code that makes it.

The stages that only one rule or one edit needs are in the file of that rule or edit.
"""
