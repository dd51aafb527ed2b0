"""A study's findings in words, and its page."""
