"""Zarr stores and the folders that hold them."""
