"""Errors, logging, paths, atomic files, locks, specs, records and the code hash."""
