"""A user's own tensors as inputs, and the padding in them."""
