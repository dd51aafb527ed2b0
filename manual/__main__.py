"""`make docs`."""

import sys
from pathlib import Path

from manual import ManualError
from manual.api import api_pages
from manual.build import build
from manual.commands import commands_page

ROOT = Path(__file__).resolve().parents[1]

try:
    reference = api_pages() | {"reference/commands.md": commands_page()}
    site = build(ROOT, ROOT / "build" / "manual", reference)
except ManualError as error:
    sys.exit(f"error: {error}")
print(f"The manual is at {(site / 'index.html').as_uri()}")
