"""Figures of results. Importing any module here loads matplotlib, so results import them in `plot()`."""
