"""Rows that are not independent: repeated, in an order, or in time."""
