"""A fitted model: its projection, spectrum and report, and saving and loading them."""
