"""A module for each command of `denn`."""
