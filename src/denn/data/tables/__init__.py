"""Converts a user's table to features and labels.

`formats` parses a file into columns of text, `schema` infers their types and values, `fitting`
fits the preprocessing on the training rows, and `encoding` applies it. `frames` parses new rows
for a trained network.
"""
