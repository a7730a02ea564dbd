"""The files that stages pass on in the work folder, and the tasks and trees that pass them."""
