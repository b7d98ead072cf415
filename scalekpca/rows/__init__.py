"""Sources of rows, in memory, in files or lazy, and the roles of their columns."""
