"""How results show themselves: figures, and a table for a notebook.

All modules here but `names` and `notebook` load matplotlib, so results import them in `plot()`.
"""
