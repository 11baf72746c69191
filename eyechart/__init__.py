"""An eye exam for vision-language models, whose results anyone can check.

The names below are imported on first use, so that a reader's commands need nothing installed.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from eyechart.api import Result as Result
    from eyechart.api import load_probe as load_probe
    from eyechart.errors import EyechartError as EyechartError
    from eyechart.probes.base import Probe as Probe
    from eyechart.probes.base import Prompt as Prompt
    from eyechart.probes.base import Sample as Sample
    from eyechart.recording.models import load_model as load_model

_HOMES = {
    "EyechartError": "errors",
    "Probe": "probes.base",
    "Prompt": "probes.base",
    "Result": "api",
    "Sample": "probes.base",
    "load_model": "recording.models",
    "load_probe": "api",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'eyechart' has no attribute '{name}'")
    return getattr(import_module(f"eyechart.{_HOMES[name]}"), name)
