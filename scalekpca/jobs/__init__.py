"""Batch jobs: their schema, loading, running and summary."""
