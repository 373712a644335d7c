"""The entry point, and the one place where an error becomes a line and an exit status."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from cartcore.cli.flags import make_parser
from cartcore.cli.messages import note


def console() -> int:
    """The command in a process of its own, which it is free to set up."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # labels and SQL must survive any locale
    return main()


def main(arguments: Sequence[str] | None = None) -> int:
    flags = make_parser().parse_args(arguments)
    try:
        with warnings.catch_warnings():
            # The command reports these two itself, with cures that are flags.
            warnings.filterwarnings("ignore", ".*(numbers as text|heavy rows likelier)")
            warnings.showwarning = lambda message, *_, **__: note(str(message))
            # Imported only now, so that --help is quick and `show` needs no extra.
            import_module(f"cartcore.cli.{flags.verb}").run(flags)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader left early, as `head` does. Python would flush, and complain, again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        note("interrupted")
        return 130
    except (ValueError, TypeError, OSError, ImportError, MemoryError) as error:
        note("error: " + " ".join(_describe(error).splitlines()))
        return 1
    return 0


def _describe(error: Exception) -> str:
    package = (error.name or "").partition(".")[0] if isinstance(error, ImportError) else None
    if package in ("pyarrow", "python_calamine"):
        return f'tables need {package}; in the cartcore folder, run: pip install ".[cli]"'
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return "out of memory" if isinstance(error, MemoryError) else str(error)
