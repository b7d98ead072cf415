"""Reading files and data frames into rows, and writing scores."""
