"""Refusals, notes, files and JSON. Nothing here imports a library that is slow to load."""

from repscope._base.checks import fraction, one_of, positive, refuse_newer, whole_number
from repscope._base.errors import AmbiguousInput, InputError, UndefinedError, in_context
from repscope._base.fixes import Fix
from repscope._base.notes import Aside, DataWarning, Note, Undefined, Withheld, as_note, distinct, warn
from repscope._base.words import counted, in_words, listing, printable
