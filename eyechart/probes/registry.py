"""Finding a probe: built in, installed as an entry point, or named as `file.py:Class` or `module:Class`."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Mapping
from importlib import import_module
from importlib.metadata import entry_points
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from eyechart.errors import EyechartError, InputError
from eyechart.probes.base import Probe
from eyechart.text import printable, unknown

ENTRY_POINTS = "eyechart.probes"
# Each is the class of the same name, in CamelCase, in the module of that name or else in `letters`.
LETTER_LADDERS = (
    "letter_size",
    "letter_contrast",
    "letter_color",
    "letter_noise",
    "letter_fragments",
    "letter_crowding",
    "letter_canvas",
)
BUILT_IN = (
    "counting",
    "color",
    "color_binding",
    "spatial",
    "size_compare",
    "ocr",
    "text_read",
    "temporal_order",
    "presence",
    "negation",
    "counterfactual",
    "occlusion",
    "gauge",
    "clock",
    "path_tracing",
    "altered_pattern",
    "acuity",
    "contrast",
    "color_vision",
    "touching",
    "intersections",
    "difference",
    "maze",
    "rotation",
    "chart",
    "pointing",
    *LETTER_LADDERS,
    "search",
    "embedded",
)
EXAM = (*LETTER_LADDERS, "counting", "search", "embedded", "path_tracing", "maze", "difference", "pointing")
EXAM_CALLS = 88  # the most of one model on one of its ladders, after the practice
ALIASES = {"spatial_rel": "spatial"}


def probe_names() -> list[str]:
    """Returns the built-in probes, then the installed ones."""
    return [*BUILT_IN, *sorted(entry_points(group=ENTRY_POINTS).names - {*BUILT_IN, *ALIASES})]


def load_probe(probe: str | Probe | type[Probe], **options: Any) -> Probe:
    """Returns a probe that is given by name, as `file.py:Class`, or as a class or instance."""
    return make_probe(probe, options)


def is_built_in(probe: Probe) -> bool:
    """Returns whether the probe is of a built-in class itself, and not of a subclass or a namesake."""
    return probe.name in BUILT_IN and type(probe) is _find_class(probe.name, Path())


def make_probe(probe: object, options: Mapping[str, Any], base: Path | None = None) -> Probe:
    """Does as `load_probe` does, and looks for a file from `base`."""
    if isinstance(probe, Probe):
        if options:
            raise InputError(f"probe {probe.name} is set up already; give its options to its class")
        return probe
    probe_class = _find_class(ALIASES.get(probe, probe), base or Path()) if isinstance(probe, str) else probe
    if isinstance(probe_class, type) and issubclass(probe_class, Probe):
        return _instance(probe_class, options)
    if isinstance(probe, str):
        raise InputError(f"{printable(probe)} is not a subclass of eyechart.Probe")
    raise InputError("a probe is a name, or a subclass of eyechart.Probe or an instance of one")


def _instance(probe_class: type[Probe], options: Mapping[str, Any]) -> Probe:
    try:
        probe = probe_class(**options)
    except EyechartError:
        raise
    except Exception as error:  # the user's own code can raise anything
        raise InputError(f"cannot set up probe {probe_class.__name__}: {_reason(error)}") from error
    if not probe.name:
        raise InputError(f'probe {probe_class.__name__} needs a name, such as name = "my_probe"')
    return probe


def _find_class(name: str, base: Path) -> object:
    if name in BUILT_IN:
        module = import_module(f"eyechart.probes.{'letters' if name in LETTER_LADDERS else name}")
        return getattr(module, name.title().replace("_", ""))
    if name.endswith(".py"):
        raise InputError(f"name the probe's class too, as in {printable(name)}:MyProbe")
    source, _, attribute = name.rpartition(":")
    installed = entry_points(group=ENTRY_POINTS)
    if not source and name not in installed.names:
        raise InputError(unknown("probe", name, probe_names()))
    try:
        if not source:
            return installed[name].load()
        module = run_file(base / source) if source.endswith(".py") else import_module(source)
        return getattr(module, attribute)
    except Exception as error:  # the user's own code can raise anything
        raise InputError(f"cannot load probe {printable(name)}: {_reason(error)}") from error


def _reason(error: Exception) -> str:
    return printable(f"{type(error).__name__}: {error}", 300)


def run_file(path: Path) -> ModuleType:
    path = path.resolve()
    # It is named after its path, so that a file json.py shadows nothing and two probes.py can coexist.
    spec = spec_from_file_location(f"eyechart_probe_{hashlib.sha256(bytes(path)).hexdigest()[:12]}", path)
    assert spec and spec.loader
    module = module_from_spec(spec)
    sys.modules[spec.name] = module  # dataclasses and inspect look a class's module up here
    spec.loader.exec_module(module)
    return module
