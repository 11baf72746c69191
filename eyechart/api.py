"""Every job as a function. The command line parses, calls these and prints.

A STUDY is a folder, a pinned name, an `hf://` address, or what one of these functions returned. Each function
imports what it needs when it is called, so that checking a study needs nothing installed.
"""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Union

from eyechart.core.files import INPUTS, Json
from eyechart.core.grades import is_undecided
from eyechart.core.verify import UNPINNED
from eyechart.errors import EvidenceError, IncompleteError, InputError
from eyechart.hub.pins import SCHEME, Location, PinsFile
from eyechart.store.journal import JOURNAL
from eyechart.store.layouts import verify_folder
from eyechart.store.writing import has_files
from eyechart.study import PathLike, ScoredStudy, as_path, code_copies
from eyechart.summary.score import Score

if TYPE_CHECKING:
    from eyechart.analysis.agreement import Agreement
    from eyechart.analysis.analyse import Analysis
    from eyechart.analysis.compare import Comparison
    from eyechart.analysis.labelling import Labelled
    from eyechart.core.schedules import Plan
    from eyechart.hub.pin import Pinned
    from eyechart.probes.base import Probe
    from eyechart.run.ending import Ending
    from eyechart.run.estimate import Estimate
    from eyechart.run.prepare import Prepared

__all__ = [
    "ScoredStudy",
    "analyse",
    "analyse_judgments",
    "cancel",
    "compare",
    "estimate",
    "estimate_judging",
    "exam",
    "fetch",
    "generate",
    "import_study",
    "judge",
    "label",
    "list_probes",
    "open",
    "pin",
    "plot",
    "publish",
    "register",
    "report",
    "run",
    "seal",
    "show",
    "verify",
]
StudyLike = Union[PathLike, Location, ScoredStudy]
_log = logging.getLogger(__name__)


def verify(
    study: StudyLike,
    *,
    id: str | None = None,
    manifest: PathLike | None = None,
    offline: bool = False,
    code: Any = (),
    check_preregistration: bool = False,
    graded_by: StudyLike | Sequence[StudyLike] = (),
) -> ScoredStudy:
    """Check a study's evidence, and fetch it first if it is published and not on disk.

    `id` is the id that it must have, and `manifest` the pins file. `code` is your copy of each probe that
    scores in Python, as a file or a probe. `check_preregistration` holds the author's claim against the Hub.
    `graded_by` names grades, or a folder of them. Those that are of this study decide its undecided calls.
    """
    if isinstance(study, ScoredStudy) and not (id or manifest or code or check_preregistration or graded_by):
        return study
    location = _on_disk(study, id, manifest, offline)
    verified = verify_folder(location.folder, location.pins)
    if check_preregistration:
        from eyechart.hub import fetch

        verified = fetch.check_preregistration(verified)
    code = code or getattr(study, "code", ())
    if not graded_by:
        return ScoredStudy(verified, location, code, getattr(study, "gradings", ()))
    named = [open(grades, manifest=manifest, offline=offline) for grades in _grade_folders(graded_by)]
    gradings = [grades.verified for grades in named if grades.verified.registration.parent == verified.id]
    graded = ScoredStudy(verified, location, code, gradings)
    # This stops a study from being compared, ungraded, with one that is graded.
    if any(map(is_undecided, graded.score.scored)) and not gradings:
        raise InputError(f"--graded-by names no grades of {graded.name}; judge --rubric correct makes them")
    return graded


def _grade_folders(graded_by: Any) -> Iterator[StudyLike]:
    """Yields each study of grades. `judge` gives those of several studies a folder each, within one."""
    for study in graded_by if type(graded_by) in (list, tuple) else [graded_by]:
        inner = sorted(as_path(study).glob(f"*/{INPUTS}")) if isinstance(study, (str, Path)) else ()
        yield from [path.parents[1] for path in inner] or [study]


def open(study: StudyLike, **options: Any) -> ScoredStudy:
    """Verify a study, score it, and hold it against its pinned tally. It takes the options of `verify`."""
    opened = verify(study, **options)
    if opened.verified.calls:
        opened.score  # noqa: B018 - this makes the check
    return opened


def fetch(
    study: StudyLike, *, id: str | None = None, manifest: PathLike | None = None, offline: bool = False
) -> tuple[Path, bool]:
    """Make sure that a study is on disk and holds. Returns its folder, and whether it was downloaded."""
    location = _locate(study, id, manifest)
    if location.source is None or has_files(location.folder):
        try:
            verify_folder(location.folder, location.pins)
            return location.folder, False
        except EvidenceError:
            if location.source is None or offline:
                raise
    _download(location, offline)
    return location.folder, True


def list_probes() -> dict[str, Probe]:
    """Returns the built-in and installed probes by name. One that cannot be loaded is logged and left out."""
    from eyechart.probes.registry import load_probe, probe_names

    probes = {}
    for name in probe_names():
        try:
            probes[name] = load_probe(name)
        except InputError as error:
            _log.warning("%s", error.message)
    return probes


def generate(output: PathLike, **settings: Any) -> dict[str, int]:
    """Write probes' images, contact sheets and a case table. It takes `probes`, `n` and `seed`."""
    from eyechart.probes.registry import probe_names
    from eyechart.run.prepare import spec_of
    from eyechart.sources.generate import generate

    names_probes = settings.get("probes") or settings.get("blur_sweep")
    spec, probes = spec_of(None, settings if names_probes else {**settings, "probes": probe_names()})
    return generate(probes, spec.n, spec.seed, as_path(output))


def register(config: PathLike | None = None, *, output: PathLike, **settings: Any) -> ScoredStudy:
    """Fix and hash the questions and checks. It takes a study file, its keys as keywords, or both."""
    from eyechart.run.prepare import spec_of
    from eyechart.sources.register import register

    spec, probes = spec_of(_optional(config), settings)
    return own_study(register(spec, as_path(output)).folder, probes)


def run(
    config: PathLike | None = None,
    *,
    output: PathLike | None = None,
    resume: bool = False,
    code: Any = (),
    **settings: Any,
) -> ScoredStudy:
    """Register, ask the models, record every call, seal and score.

    It takes a study file, its keys as keywords, or both, with objects wherever a name or a path can stand. It
    also takes `inputs` (a STUDY whose registration is to be asked), `case`, `ray` and `manifest`. The study
    goes to `output`, or else to a new folder under runs/. If it stops short, call again with `resume=True`.
    """
    return _finished(*start_run(config, output=output, resume=resume, code=code, **settings))


def start_run(
    config: PathLike | None, *, output: PathLike | None, resume: bool, code: Any, **settings: Any
) -> tuple[Ending, Sequence[Any]]:
    """Does as `run` does, but returns how the run ended, and the code that scores its calls."""
    from eyechart.run.record import record

    prepared = _prepare(config, output, resume, settings)
    return record([prepared.job])[0], [*code_copies(code), *prepared.probes]


def cancel(
    output: PathLike, config: PathLike | None = None, *, code: Any = (), **settings: Any
) -> ScoredStudy:
    """End the batches of a run, and keep the replies that they have. It takes what resuming needs.

    Raises IncompleteError if calls are left without a reply.
    """
    return _finished(start_cancel(output, config, **settings), code)


def start_cancel(output: PathLike, config: PathLike | None, **settings: Any) -> Ending:
    """Does as `cancel` does, but returns how the run ended."""
    from eyechart.run.intent import read_intent
    from eyechart.run.prepare import settings_in
    from eyechart.run.record import cancel

    flags = {key: value for key, value in settings.items() if key not in ("inputs", "manifest")}
    return cancel(as_path(output), read_intent(flags, settings_in(_optional(config)), _optional(config)))


def exam(config: PathLike | None = None, **settings: Any) -> ScoredStudy:
    """Find where each model's sight gives out: `run`, adaptively, over the probes of the exam."""
    return run(config, exam=True, **settings)


def estimate(
    config: PathLike | None = None, *, output: PathLike | None = None, resume: bool = False, **settings: Any
) -> tuple[Plan, list[Estimate]]:
    """Returns the plan that `run` would follow, and its cost. It needs no key, and leaves nothing."""
    from eyechart.run.estimate import dry_run

    prepared = _prepare(config, output, resume, settings)
    return dry_run(prepared.job, prepared.stored)


def show(case: str, config: PathLike | None = None, **settings: Any) -> dict[str, Json]:
    """Returns a case's request for each model and prompt: as `inputs` has it, or as `models` would get it.

    Without `inputs` or a source of cases, it looks in the pinned studies that are on disk.
    """
    from eyechart.run.prepare import names_cases
    from eyechart.run.show import recorded_requests, unsent_requests, with_case

    new_cases = config or names_cases(settings) or (settings.get("exam") and settings.get("inputs") is None)
    if settings.get("inputs") is None and not new_cases:
        settings["inputs"] = with_case(case, PinsFile(_optional(settings.get("manifest"))))
    if new_cases or settings.get("models") or settings.get("model"):
        return unsent_requests(_prepare(config, None, False, {**settings, "case": [case]}), case)
    study = verify(settings["inputs"], manifest=settings.get("manifest"))
    return recorded_requests(study.verified, study.name, case, _listed(settings.get("prompts") or ()))


def seal(output: PathLike, *, code: Any = ()) -> ScoredStudy:
    """Close an unfinished run for good, with an error for each call that has no reply."""
    from eyechart.run.record import seal_run

    seal_run(as_path(output))
    return own_study(as_path(output), code)


def import_study(file: PathLike, output: PathLike, **options: Any) -> ScoredStudy:
    """Turn another tool's results into a sealed study.

    It takes `columns`, `keep_columns`, `encoding`, `kind`, `box_format` and `harder`, as a case table does,
    the name of the `model`, and its `coordinates`.
    """
    from eyechart.sources.logs import disagreements, import_study
    from eyechart.text import counted

    import_study(as_path(file), as_path(output), **options)
    study = own_study(as_path(output))
    if differing := disagreements(study.score):
        _log.warning(
            "note: the file's 'correct' column disagrees with its reply in %s", counted(differing, "row")
        )
    return study


def pin(
    study: StudyLike, *, name: str | None = None, manifest: PathLike | None = None, **options: Any
) -> Pinned:
    """Write a study's id and tally into the pins file, and keep an unpublished study beside it."""
    from eyechart.hub.pin import pin

    item, pins, name, location = _pinnable(study, name, manifest, options)
    return pin(item, pins, name, location.source if location.name.startswith(SCHEME) else None)


def publish(
    study: StudyLike,
    repo: str,
    *,
    name: str | None = None,
    manifest: PathLike | None = None,
    public: bool = False,
    with_table: bool = False,
    with_locations: bool = False,
    on_request: bool = False,
    **options: Any,
) -> Pinned:
    """Upload a study to the Hugging Face dataset `repo`, and pin that commit."""
    from eyechart.hub.pin import require_free, write_entry
    from eyechart.hub.publish import publish

    item, pins, name, _ = _pinnable(study, name, manifest, options)
    require_free(item, pins, name)
    address, public = publish(item, repo, name, public=public, locations=with_locations, table=with_table)
    entry = {"source": address._asdict(), **({"on_request": True} if on_request else {})}
    return write_entry(item, pins, name, entry)._replace(address=address, public=public)


def analyse(*studies: StudyLike, probes: Sequence[str] = (), models: Sequence[str] = ()) -> Analysis:
    """Say what fails, at what difficulty, and whether it is real. `probes` and `models` choose what shows."""
    from eyechart.analysis.analyse import analyse

    return analyse(_scores(studies), _listed(probes), _listed(models))


def compare(
    *studies: StudyLike,
    models: Sequence[str] = (),
    prompts: Sequence[str] = (),
    fail_if_worse: float | bool | None = None,
) -> Comparison | Agreement:
    """Make a paired test of two studies, or of two models or prompts within one.

    `fail_if_worse` is a margin, or True for 0.05. The result's `passed` says if the second is within it.
    Given judgments, it says how often their two judges agree.
    """
    from eyechart.analysis.agreement import agreement
    from eyechart.analysis.compare import compare, sides_of

    scores = _scores(studies)
    if all(score.is_judgment for score in scores) and (fail_if_worse is None or fail_if_worse is False):
        return agreement(*sides_of(scores, _listed(models), _listed(prompts)))
    return compare(scores, _listed(models), _listed(prompts), fail_if_worse)


def plot(*studies: StudyLike, output: PathLike, formats: Sequence[str] = ("pdf",)) -> list[Path]:
    """Draw figures for a paper into the folder `output`, as pdf, png or svg."""
    from eyechart.analysis.output import write_figures

    return write_figures(_scores(studies), as_path(output), _listed(formats))


def report(*studies: StudyLike, output: PathLike) -> int:
    """Write the page (.html), every call (.csv) or a table (.tex, .md). Returns how many calls it shows."""
    from eyechart.analysis.output import write_report

    return write_report(_scores(studies), as_path(output))


def label(
    cases: StudyLike, *, output: PathLike, manifest: PathLike | None = None, **settings: Any
) -> Labelled:
    """Have a person give the expected answers in a browser, and write them as the case table `output`.

    It takes a STUDY, or a case table or a folder of images with the settings of a table, such as `question`.
    """
    from tempfile import TemporaryDirectory

    from eyechart.analysis import labelling
    from eyechart.run.prepare import spec_of
    from eyechart.settings import TABLE
    from eyechart.text import unknown

    keys = [setting.key for setting in TABLE]
    path = cases.folder if isinstance(cases, Location) else as_path(cases)
    for key in settings.keys() - keys:
        raise InputError(unknown("setting", key, keys))
    if (path / INPUTS).exists() or not (path.exists() or path.suffix or settings):
        if settings:
            raise InputError(
                f"{path} is a study, whose questions and kinds are fixed; leave out {min(settings)}"
            )
        study = open(cases, manifest=manifest)
        scored = study.score.scored if study.verified.calls else ()
        return labelling.label(labelling.from_study(study.verified, scored), as_path(output))
    with TemporaryDirectory() as scratch:
        material = labelling.from_table(spec_of(None, {**settings, "cases": path})[0], Path(scratch))
        return labelling.label(material, as_path(output))


def judge(*studies: StudyLike, output: PathLike, **settings: Any) -> list[ScoredStudy]:
    """Have a judge label traces, or with `rubric="correct"` grade replies. Each judgment is a study."""
    return [
        _finished(ending, again=str(output)) for ending in start_judging(*studies, output=output, **settings)
    ]


def start_judging(*studies: StudyLike, output: PathLike | None, **settings: Any) -> list[Ending]:
    """Does as `judge` does, but returns how each judgment ended, up to the first that stops short."""
    from eyechart.analysis.judge import judgment_jobs
    from eyechart.run.record import record

    if not output:
        raise InputError("name a folder for the judgment: -o DIR")
    return record(judgment_jobs(_scores(studies), as_path(output), **settings))


def estimate_judging(
    *studies: StudyLike, output: PathLike | None = None, **settings: Any
) -> list[tuple[Plan, list[Estimate]]]:
    """Returns what `judge` would cost. It sends and writes nothing."""
    from eyechart.analysis.judge import judgment_jobs
    from eyechart.run.estimate import dry_run

    jobs = judgment_jobs(_scores(studies), _optional(output), **settings)
    return [dry_run(job) for job in jobs if job.place or (job.folder and (job.folder / JOURNAL).exists())]


def analyse_judgments(study: StudyLike) -> Any:
    """Returns how often a judge gave each label, for each judge and prompt."""
    from eyechart.analysis.judge import count_labels

    return count_labels(open(study).score)


def _optional(path: PathLike | None) -> Path | None:
    return as_path(path) if path else None


def _listed(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _locate(study: StudyLike, study_id: str | None, manifest: PathLike | None) -> Location:
    if isinstance(study, Location):
        return study
    name = study if isinstance(study, str) and study.startswith(SCHEME) else str(as_path(study))
    return PinsFile(_optional(manifest)).locate(name, study_id)


def _on_disk(study: StudyLike, study_id: str | None, manifest: PathLike | None, offline: bool) -> Location:
    location = _locate(study, study_id, manifest)
    if location.source and not has_files(location.folder):
        _download(location, offline)
    return location


def _download(location: Location, offline: bool) -> None:
    if offline:
        raise IncompleteError(
            f"{location.name} is not on disk; leave out --offline, or first: fetch {location.name}"
        )
    from eyechart.hub.fetch import fetch

    fetch(location)


def own_study(folder: Path, code: Any = ()) -> ScoredStudy:
    """Opens a study that this process has just made, and that therefore needs no pin."""
    study = verify_folder(folder)
    caveats = [caveat for caveat in study.caveats if caveat != UNPINNED]
    return ScoredStudy(study._replace(caveats=caveats), Location(str(folder), folder), code)


def _scores(studies: Sequence[StudyLike]) -> list[Score]:
    if not studies:
        raise InputError("name at least one study")
    return [open(study).score for study in studies]


def _prepare(config: PathLike | None, output: PathLike | None, resume: bool, settings: Json) -> Prepared:
    from eyechart.run.prepare import prepare

    inputs, manifest = settings.pop("inputs", None), settings.pop("manifest", None)
    stored = None if inputs is None else verify(inputs, manifest=manifest)
    return prepare(
        _optional(config),
        settings,
        _optional(output),
        resume,
        (stored.verified, stored.location) if stored else None,
        lambda study: _on_disk(study, None, manifest, offline=False),
    )


def _finished(ending: Ending, code: Any = (), again: str | None = None) -> ScoredStudy:
    """Returns the sealed study, or raises an error that says how to go on with `again` as the `output`."""
    if not ending.message:
        return own_study(ending.folder, code)
    how = f"to go on, call again with output={again or str(ending.folder)!r}, resume=True"
    how += "; eyechart.cancel(output) ends its batches instead" * (ending.to_cancel is not None)
    stopped = IncompleteError(ending.message, [*ending.problems, *[how] * (ending.to_resume is not None)])
    if ending.interrupted:  # not an EyechartError, which a loop over models may catch
        raise KeyboardInterrupt(str(stopped))
    raise stopped


def _pinnable(study: StudyLike, name: str | None, manifest: PathLike | None, options: Json) -> Any:
    from eyechart.hub.pin import name_of, pinnable

    pins = PinsFile(_optional(manifest), create=True)
    opened = verify(study, manifest=manifest if pins.path.exists() else None, **options)
    item = pinnable(opened.verified, opened.location, opened.code)
    return item, pins, name_of(opened.location) if name is None else name, opened.location
