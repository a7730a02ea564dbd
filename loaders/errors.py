"""The one error type for faults that the user can cure."""


class InputError(ValueError):
    """A file, setting or reference is wrong. The message names it and the cure."""
