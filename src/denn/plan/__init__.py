"""Resolves params.yaml into the runs that each output needs. No module here imports torch."""
