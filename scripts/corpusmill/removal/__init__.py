"""Finding the rows that hold a text, blocking them, and deleting all that holds one."""
