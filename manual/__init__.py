"""Builds the manual as a site, from README.md, docs/*.md, the docstrings and the commands' help."""


class ManualError(Exception):
    """The manual has a fault that must be mended before it can be built."""
