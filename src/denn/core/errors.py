"""The exceptions whose messages are shown to users."""


class DennError(Exception):
    """A failure that the user can fix. Its message is shown without a traceback."""


class RunInterruptedError(DennError):
    """A run was asked to stop before it finished. A later job continues it."""
