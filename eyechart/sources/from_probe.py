"""Makes cases from a probe: draws and checks its samples, and pins and tries its Python scorer, if any."""

from __future__ import annotations

import ast
import inspect
import logging
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from eyechart.core.files import Json, decode, sha256
from eyechart.core.kinds import PLACE_KINDS
from eyechart.core.records import Case, Prompt, Source, Target
from eyechart.core.score import Scorer
from eyechart.errors import InputError
from eyechart.probes.base import Probe, Sample
from eyechart.probes.drawing import Drawn, draw_probe
from eyechart.probes.registry import is_built_in, make_probe
from eyechart.sources.aside import Parts, drawn_aside
from eyechart.sources.cases import OpenSource, broken_pairs, case_id, checked, first, parts_of, targets_of
from eyechart.sources.images.store import ImageStore, progress
from eyechart.sources.ladders import pool_size
from eyechart.sources.practice import practice_samples
from eyechart.sources.spec import ProbeSource, StudySpec
from eyechart.store.writing import encode
from eyechart.summary.scorers import find_scorer
from eyechart.text import counted, unknown

log = logging.getLogger(__name__)
_TRIAL_CASES = 10
_TRIAL_REPLIES = ("", "I am not sure what the picture shows.", "3")


class Draw(NamedTuple):
    """Says which of a probe's cases to draw."""

    n: int
    seed: int
    limit: int | None = None
    practice: bool = False


def open_probe(entry: ProbeSource, spec: StudySpec, store: ImageStore) -> OpenSource:
    original = make_probe(entry.probe, entry.options, entry.base)
    adaptive = spec.adapts(original.difficulty)
    probe = original.on_ladder() if adaptive else original
    source = source_of(probe)._replace(probe=_built_in_record(original))
    n = entry.n or probe.default_n
    if adaptive:
        if source.code:
            raise InputError(
                f"probe {probe.name} scores in Python, so an adaptive run of it could not be verified"
            )
        n = pool_size(entry.n) * (len(probe.levels) or 16)
    cases = partial(_tried_cases, probe, source, Draw(n, spec.seed, spec.limit, adaptive), store)
    size = min(entry.n, spec.limit or entry.n) if entry.n else 1
    return OpenSource(
        source, cases, size, probe.unit, probe.guess, partial(probe_aside, probe, spec.seed, store)
    )


def probe_aside(probe: Probe, seed: int, store: ImageStore, cases: list[Case], training: int) -> Parts:
    def make(samples: Callable[[], Iterable[Sample]]) -> list[Case]:
        drawn = draw_probe(probe, lambda: (replace(sample, pair=None) for sample in samples()))
        return _cases(probe, drawn, store, cases[0].source, f"{cases[0].source}-aside")

    return drawn_aside(probe, seed, make, cases, training)


def source_of(probe: Probe) -> Source:
    prompts = probe.prompts if isinstance(probe.prompts, Mapping) else {}
    if not prompts or not all(isinstance(prompt, Prompt) for prompt in prompts.values()):
        raise InputError(f'probe {probe.name}: prompts must be like {{"default": Prompt("{{question}}")}}')
    if probe.harder not in ("higher", "lower"):
        raise InputError(f'probe {probe.name}: harder must be "higher" or "lower"')
    return Source(
        probe.name,
        prompts,
        probe.difficulty or None,
        probe.harder if probe.difficulty else "higher",
        probe.design or {},
        _registered_code(probe) if hasattr(probe, "score") else {},
    )


def draw_samples(probe: Probe, n: int, seed: int, limit: int | None = None) -> Iterator[Drawn]:
    """Draws at most `n` samples or pairs, even from a probe that gives more, since each may be paid for."""
    most = min(n, limit or n)
    return draw_probe(probe, lambda: first(most, islice(probe.generate(n, seed), 2 * n), _pair))


def probe_cases(probe: Probe, draw: Draw, store: ImageStore, name: str) -> list[Case]:
    """Returns the probe's cases, after those of its practice if it is to have one."""
    total = min(draw.n, draw.limit or draw.n) * (2 if probe.paired else 1)
    drawn = progress(draw_samples(probe, draw.n, draw.seed, draw.limit), name, total)
    cases = _cases(probe, drawn, store, name, name)
    _require_factors(probe, {factor for case in cases for factor in case.factors})
    if not draw.practice:
        return cases
    drawn = draw_probe(probe, lambda: practice_samples(probe, cases, draw.seed))
    practice = _cases(probe, drawn, store, name, f"{name}-practice")
    return [*(case._replace(practice=True) for case in practice), *cases]


def _tried_cases(probe: Probe, source: Source, draw: Draw, store: ImageStore, name: str) -> list[Case]:
    cases = probe_cases(probe, draw, store, name)
    if source.code:
        if changed := _changed_attribute(probe):
            need = f"'{changed}' must be set in __init__ alone, or else be kept in the samples"
            raise _code_refusal(probe, need)
        _try_scorer(find_scorer(source._replace(name=name), [probe]), cases)
    return cases


def _cases(probe: Probe, drawn: Iterable[Drawn], store: ImageStore, name: str, stem: str) -> list[Case]:
    """Returns a case for each sample. `name` is that of their source, and `stem` begins their ids."""
    keep = lru_cache(maxsize=16)(store.keep_drawing)  # neighbours often share a picture
    cases, problems, pairs = [], [], []
    for number, (sample, pngs) in enumerate(drawn):
        pairs.append(pair := _text(sample.pair))
        try:
            case = Case(
                case_id(stem, number),
                name,
                parts_of(list(map(keep, pngs)), sample.question),
                sample_targets(probe.completed(sample), scores=hasattr(probe, "score")),
                {str(factor): _scalar(level) for factor, level in sample.factors.items()},
                cluster=_text(sample.cluster),
                pair=pair,
                system=sample.system or None,
            )
            cases.append(checked(case))
        except ValueError as error:
            problems.append(f"{case_id(stem, number)}: {error}")
    for broken, halves in broken_pairs(pairs).items():
        problems.append(f"{name}: pair {broken} has {counted(halves, 'sample')}, not 2")
    if problems:
        raise InputError(f"probe {name} gives samples that cannot be registered", problems)
    return cases


def _built_in_record(probe: Probe) -> Json:
    """Returns all that draws the same cases again, or nothing unless the probe is built in and unchanged."""
    if not is_built_in(probe):
        return {}
    try:
        options = _options(probe)
    except InputError:  # an option that JSON cannot hold
        return {}
    if _attributes(probe) != _attributes(make_probe(type(probe), options)):
        return {}
    return {"name": probe.name, "version": probe.version, **({"options": options} if options else {})}


def _attributes(probe: Probe) -> dict[str, bytes | None]:
    return {name: _as_json(value) for name, value in vars(probe).items() if name != "made_with"}


def _require_factors(probe: Probe, factors: set[str]) -> None:
    """Refuses a probe that lacks a factor for the analysis, since a registration cannot be mended later."""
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


def sample_targets(sample: Sample, *, scores: bool = False) -> tuple[Target, ...]:
    """Returns a sample's targets, or raises ValueError. `scores` says whether its probe scores in Python."""
    kind = sample.kind
    if not kind or not isinstance(kind, str):
        raise ValueError('it has no kind; give the probe one, such as kind = "count"')
    if kind == "code" and not scores:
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
    coordinates = sample.coordinates if kind in PLACE_KINDS else None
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
    """Returns what a reader needs to make the same scorer: {class, file, sha256}, and any `options`.

    Every tally comes from a new object made of the class and its options, so whatever else `score` could
    depend on is refused before any call is paid for.
    """
    probe_class = type(probe)
    try:
        path = Path(inspect.getfile(probe_class))
        source = path.read_bytes()
    except (OSError, TypeError):
        raise _code_refusal(probe, "its class must be in a .py file") from None
    if probe_class.__qualname__ != probe_class.__name__:
        raise _code_refusal(probe, "its class must be at the top level of its file")
    if any(isinstance(node, ast.ImportFrom) and node.level for node in ast.walk(ast.parse(source))):
        raise _code_refusal(probe, "its file must run by itself, with no relative import")
    code: Json = {"class": probe_class.__name__, "file": path.name, "sha256": sha256(source)}
    if options := _options(probe):
        code["options"] = options
    return code


def _changed_attribute(probe: Probe) -> str | None:
    """Returns the name of any attribute that a reader's copy would lack. Call it after `generate` has run."""
    copy = make_probe(type(probe), _options(probe))
    for name, value in vars(probe).items():
        # The attributes of every probe, such as `prompts`, are registered in their own right.
        if not hasattr(Probe, name) and _as_json(value) != _as_json(getattr(copy, name, None)):
            return name
    return None


def _try_scorer(scorer: Scorer, cases: list[Case]) -> None:
    """Tries the scorer, so that a mistake in `score` raises InputError now and not after the run."""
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
    names = [parameter.name for parameter in parameters if parameter.kind == parameter.POSITIONAL_OR_KEYWORD]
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
