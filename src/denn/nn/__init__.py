"""The dendritic layer as a library. It imports nothing else of denn."""
