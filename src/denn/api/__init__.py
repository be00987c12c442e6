"""The functions that `denn` exports for reading the results and models of finished runs."""
