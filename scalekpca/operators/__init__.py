"""Products of kernel blocks with thin matrices: the only loops over tiles."""
