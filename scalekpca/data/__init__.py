"""Sources of rows, and writers of results."""
