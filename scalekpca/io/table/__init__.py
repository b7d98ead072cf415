"""From batches of cells to features: column roles, numbers, categories and copied columns."""
