"""`control=`: taking other variables out of the sides."""
