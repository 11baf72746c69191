"""Cases from a probe: its samples drawn and checked, and any Python scorer of its own pinned and tried."""

from __future__ import annotations

import ast
import inspect
import logging
import math
from collections.abc import Iterator, Mapping
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

from eyechart.core.files import Json, decode, sha256
from eyechart.core.kinds import PLACE_KINDS
from eyechart.core.records import Case, Prompt, Source, Target
from eyechart.core.score import Scorer
from eyechart.errors import InputError
from eyechart.probes.base import Probe, Sample
from eyechart.probes.drawing import Drawn, draw_probe
from eyechart.probes.registry import is_built_in, make_probe
from eyechart.sources.cases import OpenSource, broken_pairs, case_id, checked, first, parts_of, targets_of
from eyechart.sources.images.store import ImageStore, progress
from eyechart.sources.ladders import pool_size
from eyechart.sources.spec import ProbeSource, StudySpec
from eyechart.store.writing import encode
from eyechart.summary.scorers import find_scorer
from eyechart.text import counted, unknown

log = logging.getLogger(__name__)
_TRIAL_CASES = 10
_TRIAL_REPLIES = ("", "I am not sure what the picture shows.", "3")


def open_probe(given: ProbeSource, spec: StudySpec, store: ImageStore) -> OpenSource:
    probe = make_probe(given.probe, given.options, given.base)
    probe = probe.on_ladder() if spec.adapts(probe.difficulty) else probe
    prompts = probe.prompts if isinstance(probe.prompts, Mapping) else {}
    if not prompts or not all(isinstance(prompt, Prompt) for prompt in prompts.values()):
        raise InputError(f'probe {probe.name}: prompts must be like {{"default": Prompt("{{question}}")}}')
    if probe.harder not in ("higher", "lower"):
        raise InputError(f'probe {probe.name}: harder must be "higher" or "lower"')
    source = Source(
        probe.name,
        prompts,
        probe.difficulty or None,
        probe.harder if probe.difficulty else "higher",
        probe.design or {},
        _registered_code(probe) if hasattr(probe, "score") else {},
    )
    n = given.n or probe.default_n
    if spec.adapts(source.difficulty):
        if source.code:
            raise InputError(
                f"probe {probe.name} scores in Python, so an adaptive run of it could not be verified"
            )
        n = pool_size(given.n) * (len(probe.levels) or 16)
    cases = partial(_cases, probe, source, n, spec, store)
    size = min(given.n, spec.limit or given.n) if given.n else 1
    return OpenSource(source, cases, size, is_built_in(probe), probe.unit, probe.guess)


def draw_samples(probe: Probe, n: int, seed: int, limit: int | None = None) -> Iterator[Drawn]:
    """No more than `n` samples or pairs, even from a probe that gives more: each one may be paid for."""
    most = min(n, limit or n)
    return draw_probe(probe, lambda: first(most, islice(probe.generate(n, seed), 2 * n), _pair))


def _cases(probe: Probe, source: Source, n: int, spec: StudySpec, store: ImageStore, name: str) -> list[Case]:
    total = min(n, spec.limit or n) * (2 if probe.paired else 1)
    keep = lru_cache(maxsize=16)(store.keep_drawing)  # neighbours often share a picture
    cases, problems, pairs = [], [], []
    drawn = progress(draw_samples(probe, n, spec.seed, spec.limit), name, total)
    for number, (sample, pngs) in enumerate(drawn):
        pairs.append(pair := _text(sample.pair))
        try:
            case = Case(
                case_id(name, number),
                name,
                parts_of(list(map(keep, pngs)), sample.question),
                _targets(probe, sample),
                {str(factor): _scalar(level) for factor, level in sample.factors.items()},
                cluster=_text(sample.cluster),
                pair=pair,
                system=sample.system or None,
            )
            cases.append(checked(case))
        except ValueError as error:
            problems.append(f"{case_id(name, number)}: {error}")
    for broken, halves in broken_pairs(pairs).items():
        problems.append(f"{name}: pair {broken} has {counted(halves, 'sample')}, not 2")
    if problems:
        raise InputError(f"probe {name} gives samples that cannot be registered", problems)
    _require_factors(probe, {factor for case in cases for factor in case.factors})
    if source.code:
        _require_unchanged(probe)
        _try_scorer(find_scorer(source._replace(name=name), [probe]), cases)
    return cases


def _require_factors(probe: Probe, factors: set[str]) -> None:
    """What the analysis will look for must be there, since a registration cannot be mended afterwards."""
    design = probe.design
    for name in (probe.difficulty, design.get("effect"), design.get("dose"), *design.get("nuisance", ())):
        if name and name not in factors:
            problem = unknown("factor", name, sorted(factors))
            raise InputError(f"probe {probe.name}: in its difficulty or design, {problem}")


def _pair(sample: object) -> object:
    return getattr(sample, "pair", None)  # drawing refuses what is not a Sample


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def _leaf(field: str, value: Any) -> Target:
    return Target("text" if isinstance(value := _scalar(value), str) else "number", value)


def _targets(probe: Probe, sample: Sample) -> tuple[Target, ...]:
    kind = "code" if hasattr(probe, "score") else sample.kind or probe.kind
    if not kind or not isinstance(kind, str):
        raise ValueError('it has no kind; give the probe one, such as kind = "count"')
    if kind == "code" and not hasattr(probe, "score"):
        raise ValueError("its kind is code, and the probe has no score(sample, reply) method")
    if kind == "json":
        return targets_of(sample.answer, _leaf)
    answer, checks = _plain(sample.answer), []
    if kind == "yes_no" and isinstance(answer, bool):
        answer = "yes" if answer else "no"
    if kind in ("regex", "first_line"):
        answer, checks = None, [{"label": "answer", "pattern": answer, "must": True}]
    lures = {str(name): _plain(values) for name, values in sample.lures.items()}
    options, tolerance = tuple(_plain(sample.options)), _text(sample.tolerance)
    coordinates = getattr(probe, "coordinates", None) if kind in PLACE_KINDS else None
    return (Target(kind, answer, options, tolerance, checks, lures, coordinates=coordinates),)


def _plain(value: Any) -> Any:
    return [_plain(item) for item in value] if isinstance(value, (list, tuple)) else _scalar(value)


def _scalar(value: Any) -> Any:
    if getattr(value, "shape", None) == ():  # one of NumPy's or PyTorch's numbers
        value = value.item()
    if isinstance(value, (str, int)) or (isinstance(value, float) and math.isfinite(value)):
        return value
    raise ValueError(f"an answer or factor must be text, a finite number or a flag, not {value!r:.60}")


def _registered_code(probe: Probe) -> Json:
    """Enough for a reader to make the same scorer: {class, file, sha256}, and `options` if it has any.

    Every tally comes from a new object made of the class and its options, so whatever else `score` could
    depend on is refused before any call is paid for.
    """
    made_by = type(probe)
    try:
        path = Path(inspect.getfile(made_by))
        source = path.read_bytes()
    except (OSError, TypeError):
        raise _code_refusal(probe, "its class must be in a .py file") from None
    if made_by.__qualname__ != made_by.__name__:
        raise _code_refusal(probe, "its class must be at the top level of its file")
    if any(isinstance(node, ast.ImportFrom) and node.level for node in ast.walk(ast.parse(source))):
        raise _code_refusal(probe, "its file must run by itself, with no relative import")
    code: Json = {"class": made_by.__name__, "file": path.name, "sha256": sha256(source)}
    if options := _options(probe):
        code["options"] = options
    return code


def _require_unchanged(probe: Probe) -> None:
    """Refuse a probe that holds data which a reader's copy would lack. Call it after `generate` has run."""
    copy = make_probe(type(probe), _options(probe))
    for name, value in vars(probe).items():
        if hasattr(Probe, name):  # such as `prompts`, which are registered in their own right
            continue
        if _as_json(value) != _as_json(getattr(copy, name, None)):
            raise _code_refusal(
                probe, f"'{name}' must be set in __init__ alone, or else be kept in the samples"
            )


def _try_scorer(scorer: Scorer, cases: list[Case]) -> None:
    """The scorer raises InputError for a mistake in `score`, which would otherwise be met after the run."""
    verdicts = [scorer(case, str(case.answer)) for case in cases]
    for case in cases[:: len(cases) // _TRIAL_CASES + 1]:
        for reply in _TRIAL_REPLIES:
            try:
                scorer(case, reply)
            except InputError as error:
                raise InputError(f"{error.message}, given the trial reply {reply!r}") from error
    if cases and not any(verdicts):
        log.warning("probe %s: score() gives True for no case's own answer", cases[0].source)


def _options(probe: Probe) -> Json:
    positional, named = probe.made_with
    parameters = list(inspect.signature(type(probe).__init__).parameters.values())[1:]
    names = [each.name for each in parameters if each.kind == each.POSITIONAL_OR_KEYWORD]
    if len(positional) > len(names):
        raise _code_refusal(probe, "each argument of its __init__ must have a name")
    options = {}
    for name, value in {**dict(zip(names, positional)), **named}.items():
        written = _as_json(value)
        if written is None or (isinstance(value, Mapping) and not all(isinstance(key, str) for key in value)):
            raise _code_refusal(probe, f"its option '{name}' must be something that JSON can hold")
        options[name] = decode(written)
    return options


def _as_json(value: Any) -> bytes | None:
    try:
        return encode(list(value) if isinstance(value, range) else value)
    except (TypeError, ValueError):
        return None


def _code_refusal(probe: Probe, need: str) -> InputError:
    return InputError(f"probe {probe.name} scores in Python, so {need}, for readers to get the same tally")
