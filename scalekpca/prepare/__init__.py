"""From settings and raw rows to a definite problem: statistics, samples, precision and advice."""
