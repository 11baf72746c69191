"""The failures that a user is told about, each with its exit status. Any other exception is a bug."""

from __future__ import annotations

from collections.abc import Iterable
from importlib.util import find_spec


class EyechartError(Exception):
    """One line that says what is wrong, and a line for each problem when there are several."""

    status = 2

    def __init__(self, message: str, problems: Iterable[str] = ()) -> None:
        self.message = message
        self.problems = list(problems)
        super().__init__(message)

    def __str__(self) -> str:
        return "\n  ".join([self.message, *self.problems])


class EvidenceError(EyechartError):
    """The evidence, or a pinned tally, does not hold."""

    status = 1


class InputError(EyechartError):
    """Bad usage or bad input."""

    status = 2


class IncompleteError(EyechartError):
    """A run, download or upload stopped short. What was had is kept."""

    status = 3


def require_extra(extra: str, *modules: str) -> None:
    """Refuse with the install command unless the modules of an optional extra can be imported."""
    for module in modules:
        if find_spec(module) is None:
            raise InputError(
                f'{module} is not installed; in the eyechart folder run: pip install ".[{extra}]"'
            )
