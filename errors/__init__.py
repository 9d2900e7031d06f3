"""The error that is shown to the user as a mistake of theirs. Every other package may raise it."""


class InputError(ValueError):
    """Bad input, with a message that names the cause and the fix.

    The command line prints the message alone. Any other error is a fault of ours or of a
    library, and keeps its traceback.
    """
