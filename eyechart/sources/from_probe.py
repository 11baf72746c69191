"""Cases from a probe: draw its samples, keep the pictures, and hold each sample to the format."""

from __future__ import annotations

import io
import math
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

from PIL import Image

from eyechart.errors import InputError
from eyechart.probes.base import Probe, Prompt, Sample
from eyechart.probes.encoding import Drawn, draw_probe
from eyechart.probes.registry import find_probe
from eyechart.protocols.base import Json
from eyechart.registration.cases import Part, broken_pairs, case_id, case_problem, first
from eyechart.registration.images import load_image
from eyechart.registration.probe_code import registered_code, require_unchanged
from eyechart.registration.spec import ProbeSource, StudySpec
from eyechart.registration.store import ImageStore, progress
from eyechart.text import counted, unknown


def open_probe(source: ProbeSource, spec: StudySpec, store: ImageStore) -> Part:
    probe = source.probe
    if isinstance(probe, str):
        probe = find_probe(probe, source.base, **source.options)
    if not probe.prompts or not all(isinstance(prompt, Prompt) for prompt in probe.prompts.values()):
        raise InputError(f'probe {probe.name}: prompts must be like {{"default": Prompt("{{question}}")}}')
    if probe.harder not in ("higher", "lower"):
        raise InputError(f'probe {probe.name}: harder must be "higher" or "lower"')
    facts: Json = {}
    if probe.difficulty:
        facts.update(difficulty=probe.difficulty, harder=probe.harder)
    if probe.design:
        facts["design"] = probe.design
    if hasattr(probe, "score"):
        facts["code"] = registered_code(probe)
    cases = partial(_cases, probe, source.n or probe.default_n, spec, store)
    return Part(probe.name, probe.prompts, facts, cases)


def draw_samples(probe: Probe, n: int, seed: int, limit: int | None = None) -> Iterator[Drawn]:
    """No more than `n` samples or pairs, even from a probe that gives more: each one may be paid for."""
    most = min(n, limit or n)
    return draw_probe(probe, lambda: first(most, islice(probe.generate(n, seed), 2 * n), _pair))


def _cases(probe: Probe, n: int, spec: StudySpec, store: ImageStore, name: str) -> list[Json]:
    cases, problems = [], []
    total = min(n, spec.limit or n) * (2 if probe.paired else 1)
    drawn = progress(draw_samples(probe, n, spec.seed, spec.limit), name, total)
    previous = None
    image: Json = {}
    for number, (sample, png, size) in enumerate(drawn):
        if png is not previous:
            previous, image = png, _keep(png, store)
        case = {"id": case_id(name, number), "probe": name, "size": list(size), **image}
        try:
            case.update(_content(probe, sample))
            problem = case_problem(case)
        except ValueError as error:
            problem = str(error)
        if problem:
            problems.append(f"{case['id']}: {problem}")
        cases.append(case)
    for pair, halves in broken_pairs(case.get("pair") for case in cases).items():
        problems.append(f"{name}: pair {pair} has {counted(halves, 'sample')}, not 2")
    if problems:
        raise InputError(f"probe {name} gives samples that cannot be registered", problems)
    _require_factors(probe, {factor for case in cases for factor in case["factors"]})
    if hasattr(probe, "score"):
        require_unchanged(probe)
    return cases


def _keep(png: bytes, store: ImageStore) -> Json:
    """Servers differ on transparency and on 16 bits, so those go the way of any photograph."""
    with Image.open(io.BytesIO(png)) as image:
        if not image.has_transparency_data and image.mode in ("RGB", "L", "P", "1"):
            return {"image": store.keep(png, "png")}
    loaded = load_image(png)
    return {"image": store.keep(loaded.data, loaded.extension), "image_changes": loaded.changes}


def _require_factors(probe: Probe, factors: set[str]) -> None:
    """What the analysis will look for must be there, since a registration cannot be mended afterwards."""
    design = probe.design
    for name in (probe.difficulty, design.get("effect"), design.get("dose"), *design.get("nuisance", ())):
        if name and name not in factors:
            problem = unknown("factor", name, sorted(factors))
            raise InputError(f"probe {probe.name}: in its difficulty or design, {problem}")


def _pair(sample: object) -> object:
    return getattr(sample, "pair", None)  # drawing refuses what is not a Sample


def _content(probe: Probe, sample: Sample) -> Json:
    kind = "code" if hasattr(probe, "score") else sample.kind or probe.kind
    if not kind:
        raise ValueError('it has no kind; give the probe one, such as kind = "count"')
    answer = _plain(sample.answer)
    content: Json = {
        "question": sample.question,
        "kind": kind,
        "answer": answer,
        "factors": {str(name): _scalar(level) for name, level in sample.factors.items()},
    }
    if kind == "yes_no" and isinstance(answer, bool):
        content["answer"] = "yes" if answer else "no"
    if kind == "regex":
        content["checks"] = [{"label": "answer", "pattern": content.pop("answer"), "must": True}]
    if sample.options:
        content["options"] = _plain(sample.options)
    if sample.tolerance is not None:
        content["tolerance"] = str(sample.tolerance)
    if sample.pair is not None:
        content["pair"] = str(sample.pair)
    if sample.lures:
        content["lures"] = {str(name): _plain(values) for name, values in sample.lures.items()}
    return content


def _plain(value: Any) -> Any:
    return [_plain(item) for item in value] if isinstance(value, (list, tuple)) else _scalar(value)


def _scalar(value: Any) -> Any:
    if getattr(value, "shape", None) == ():  # one of NumPy's or PyTorch's numbers
        value = value.item()
    if isinstance(value, (str, int)) or (isinstance(value, float) and math.isfinite(value)):
        return value
    raise ValueError(f"an answer or factor must be text, a finite number or a flag, not {value!r:.60}")
