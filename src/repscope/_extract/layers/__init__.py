"""Which layers to read, how their axes lie, and how they are pooled."""
