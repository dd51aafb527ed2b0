"""The `repscope` command: one file per subcommand, which parses and prints and computes nothing.

Subcommands import the library inside their functions, so that `--help` loads no NumPy.
"""

import atexit
import gc
import os
import signal
import socket
import sys
import threading
import time
import warnings
from contextlib import suppress
from typing import Any, TextIO

from repscope._base import DataWarning, InputError, one_of
from repscope._base.files import guarding
from repscope._cli.help import COMMANDS, HELP_FLAGS, overview
from repscope._version import __version__


def _run(words: list[str]) -> int:
    if not words:
        print(overview(), file=sys.stderr)
        return 2
    name, *rest = words
    if name in (*HELP_FLAGS, "--version"):
        print(f"repscope {__version__}" if name == "--version" else overview())
        return 0
    from repscope._cli.parsing import run_command

    return run_command(one_of("The command", name, COMMANDS), rest)


def _leave_interrupted() -> None:
    print("Interrupted.", file=sys.stderr, flush=True)
    os._exit(130)  # an orderly exit would wait for threads that are inside BLAS


def _watch_for_ctrl_c() -> None:
    """Python sees Ctrl-C only between calls, and one decomposition can take minutes. Do not wait for it."""
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.detach(), warn_on_full_buffer=False)

    def watch() -> None:
        while reader.recv(1)[0] != signal.SIGINT:
            pass
        time.sleep(1.2)  # time for the main thread to tidy up, if it can
        _leave_interrupted()

    threading.Thread(target=watch, daemon=True).start()


class _Output:
    """Standard output that outlasts its reader, as in `| head`, so that files are still written."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with suppress(BrokenPipeError):
            return self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with suppress(BrokenPipeError):
            self._stream.flush()


def main(arguments: list[str] | None = None) -> None:
    """Exits with 0 when done, 1 if part of a study failed, 2 on bad input and 130 on Ctrl-C."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # a name that the console cannot encode must not lose a result
            stream.reconfigure(errors="backslashreplace")
    if arguments is None:
        _watch_for_ctrl_c()
        atexit.register(gc.freeze)  # collecting numba's objects on the way out would take a second
        sys.stdout = _Output(sys.stdout)
    try:
        with guarding(), warnings.catch_warnings():
            warnings.simplefilter("ignore", DataWarning)  # each command prints its result's notes itself
            sys.exit(_run(sys.argv[1:] if arguments is None else arguments))
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except MemoryError as error:
        print(f"error: out of memory ({error}). Use fewer rows or layers.", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        _leave_interrupted()
