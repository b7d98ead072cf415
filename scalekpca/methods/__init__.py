"""The mathematics, from rows and settings to a fitted model."""
