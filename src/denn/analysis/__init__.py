"""From run records to tables and verdicts."""
