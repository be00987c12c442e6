"""Replays shipped runs from raw data, and compares the results with their records."""
