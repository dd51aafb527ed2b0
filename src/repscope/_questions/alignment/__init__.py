"""A map from one representation to another."""
