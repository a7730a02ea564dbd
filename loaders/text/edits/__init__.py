"""What an edit is, and a file for each edit that new text gets too, named after its key."""
