"""One module for each kind of raw data, with two functions.

`read_source(source, resolver)` finds the data, verifies it and returns it as named arrays.
`split_dataset(dataset, arrays)` splits those arrays and fits their preprocessing.
"""
