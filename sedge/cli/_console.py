"""Messages for the person at the terminal. Results go to stdout, these to stderr."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

_N_NAMES_SHOWN = 5


def say(message: str) -> None:
    """Print one line, on which no file name can move the cursor."""
    line = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in message)
    if sys.stderr.isatty():
        from tqdm import tqdm

        tqdm.write(line, sys.stderr)  # which clears any progress bar first
    else:
        sys.stderr.write(f"{line}\n")


def describe_error(error: BaseException) -> str:
    """Return an error as one line."""
    if isinstance(error, OSError) and error.strerror and error.filename:
        return f"{error.filename2 or error.filename}: {error.strerror}."
    if isinstance(error, MemoryError):
        return f"Out of memory. {error}".strip()
    return " ".join(str(error).splitlines()) or type(error).__name__


def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    """Print a warning without its place in the source."""
    say(f"sedge: warning: {message}")


def progress_bar(
    items: Iterable[Any] | None, total: int, unit: str, quiet: bool
) -> Any:
    """Return a bar that shows only on a terminal, and only for several items."""
    from tqdm import tqdm

    is_hidden = quiet or total < 2 or not sys.stderr.isatty()
    return tqdm(items, total=total, unit=unit, leave=False, disable=is_hidden)


def count(number: int, noun: str, plural: str | None = None) -> str:
    """Return "1 image" or "2 images"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def some_of(items: Iterable[object]) -> str:
    """Join the first few items, and count the rest."""
    names = [str(item) for item in items]
    n_more = len(names) - _N_NAMES_SHOWN
    rest = f" and {n_more:,} more" if n_more > 0 else ""
    return ", ".join(names[:_N_NAMES_SHOWN]) + rest
