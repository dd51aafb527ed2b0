"""`repscope demo`."""
