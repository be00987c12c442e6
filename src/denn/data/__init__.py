"""Converts raw data files to the arrays that runs read."""
