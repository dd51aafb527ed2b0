"""The ids, names and labels of rows."""
