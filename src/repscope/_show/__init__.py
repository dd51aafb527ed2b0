"""How results show themselves: as text, tables, figures and pages. Only `figures` loads matplotlib."""
