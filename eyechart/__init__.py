"""An eye exam for vision-language models, whose results anyone can check.

The names below are imported on first use, so that a reader's commands need nothing installed.
"""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from eyechart.api import *  # noqa: F403
    from eyechart.core.records import Prompt as Prompt
    from eyechart.errors import EyechartError as EyechartError
    from eyechart.evaluation import *  # noqa: F403
    from eyechart.run.function import Reply as Reply

_HOMES = {
    "api": "ScoredStudy analyse analyse_judgments cancel compare estimate estimate_judging exam fetch "
    "generate import_study judge label list_probes open pin plot publish register report run seal show "
    "verify",
    "core.records": "Prompt",
    "errors": "EyechartError",
    "evaluation": "Probe Result Sample check load_model load_probe",
    "run.function": "Reply",
}
_NAMES = {name: home for home, names in _HOMES.items() for name in names.split()}
__all__ = [name for name in _NAMES if name != "open"]  # `import *` must not hide the built-in


def __getattr__(name: str) -> Any:
    if name not in _NAMES:
        raise AttributeError(f"module 'eyechart' has no attribute '{name}'")
    return getattr(import_module(f"eyechart.{_NAMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_NAMES)


class _RunPackage(ModuleType):
    """`eyechart.run` names a package and a function. Calling the package calls the function."""

    @property
    def __wrapped__(self) -> Any:  # which gives `inspect.signature` and notebooks its arguments
        return __getattr__("run")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__(*args, **kwargs)


import_module("eyechart.run").__class__ = _RunPackage
