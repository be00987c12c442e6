"""Argument types that the commands share."""

import argparse


def parse_positive_float(text: str) -> float:
    """Return `text` as a finite number greater than 0."""
    if not 0 < float(text) < float("inf"):
        raise argparse.ArgumentTypeError(f"must be a positive number, not {text}")
    return float(text)


def parse_positive_integer(text: str) -> int:
    """Return `text` as an integer greater than 0."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a positive integer, not {text}")
    return int(text)
