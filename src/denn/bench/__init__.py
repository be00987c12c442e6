"""Benchmarks. They need only what the layer needs."""
