"""The library's errors."""


class RhetorError(Exception):
    """Any failure of rhetor."""


class InvalidError(RhetorError, ValueError):
    """The caller's fault, in one field of a request or one setting."""

    def __init__(self, field: str, mend: str) -> None:
        super().__init__(field, mend)
        self.field = field
        self.mend = mend

    def __str__(self) -> str:
        return f"{self.field}: {self.mend}"


class BusyError(RhetorError):
    """More requests are under way than `max_requests`."""


class LoadError(RhetorError):
    """A model or the device could not be found or opened."""
