"""Fault detection by Hotelling's T² and SPE."""
