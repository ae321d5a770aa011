"""The model factories, one to a file, and the builders that they share."""
