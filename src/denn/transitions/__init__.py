"""Counting transitions along a trajectory through input space."""
