"""The questions that users ask of several representations, one folder each."""
