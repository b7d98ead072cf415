"""Where work runs and how large its pieces are."""
