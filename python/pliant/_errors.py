"""The exceptions. The native module raises them by name."""

from pliant._verdict import Problem, Verdict


class Error(Exception):
    """Every failure in pliant is one of these. The message names the cause."""


class InputError(Error, ValueError):
    """A wrong call, or a file that cannot be used."""


class DeviceError(Error, RuntimeError):
    """The device or one of its libraries failed, or is missing."""


class InternalError(Error, RuntimeError):
    """A fault in pliant."""


class ShapeError(Error, ValueError):
    """Shapes that a model does not accept."""

    def __init__(self, message: str, verdict: Verdict | None = None) -> None:
        super().__init__(message)
        if verdict is None:
            verdict = Verdict(problems=[Problem("", None, None, [], "", message)], refusal=message)
        self.verdict = verdict

    @property
    def problems(self) -> list[Problem]:
        return self.verdict.problems

    @property
    def nearest(self) -> dict[str, tuple[int, ...]]:
        """Valid shapes for every input, close to the refused ones. Empty if none were found."""
        return self.verdict.nearest
