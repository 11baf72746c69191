"""The failures that a user is told about, each with its exit status. Any other exception is a bug."""

from __future__ import annotations

from importlib.util import find_spec

from eyechart.core.files import EvidenceError, EyechartError

__all__ = ["EvidenceError", "EyechartError", "IncompleteError", "InputError", "require_extra"]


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
