"""What the command says besides its result."""

import sys


class CommandError(ValueError):
    """A fault in the user's files or flags. The message gives the cause and the cure."""


def note(text: str) -> None:
    """Tell the user of a decision, apart from the output that a pipe reads."""
    print(f"cartcore: {text}", file=sys.stderr)


def listing(names: list[str], limit: int = 12) -> str:
    shown = ", ".join(map(repr, names[:limit]))
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"
