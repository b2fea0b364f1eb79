"""The user's own topics: the file that names them, their formats, and their way into the journal."""
