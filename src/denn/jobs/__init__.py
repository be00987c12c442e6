"""Executes run specs: batches, worker processes, devices, checkpoints and records."""
