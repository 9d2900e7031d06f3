"""The error that is shown to the user as a mistake of theirs. Every other package may raise it."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Bad input, with a message that names the cause and the fix.

    The command line prints the message alone. Any other error is a fault of ours or of a
    library, and keeps its traceback.
    """


@contextmanager
def as_input_error(cause: str, *kinds: type[Exception], quote: bool = False) -> Iterator[None]:
    """Around a call that only bad input can make fail. `quote` adds the error's own message."""
    try:
        yield
    except kinds as error:
        raise InputError(f"{cause}: {error}" if quote else cause) from error


def check_seed(seed: int) -> None:
    if seed < 0:
        raise InputError(f"The seed must be 0 or more, not {seed}.")
