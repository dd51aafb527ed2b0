"""Tables: from cells as people save them to columns, and from columns to layers or labels."""

from repscope._io.tables.column import read_column

__all__ = ["read_column"]
