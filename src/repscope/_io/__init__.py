"""Files and folders as `Features`."""

from repscope._io.source import Source, load
