"""Fix and hash a study's questions and checks. `run` shares the flags that say what to ask."""

from __future__ import annotations

import re
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from eyechart.cli.options import add_output, positive
from eyechart.errors import InputError
from eyechart.text import counted, printable, table

if TYPE_CHECKING:
    from eyechart.evidence.registration import Registration
    from eyechart.registration.spec import DatasetSource, ProbeSource, StudySpec, TableSource

    Sources = list[ProbeSource | TableSource | DatasetSource]


def add_arguments(parser: ArgumentParser) -> None:
    add_what_to_ask(parser)
    add_output(parser, "DIR", "the study's folder")


def add_what_to_ask(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("what to ask (flags override the study file)").add_argument
    add("-c", "--config", type=Path, metavar="FILE", help="a study file")
    add("--probe", action="append", metavar="P", help="a probe's name or file.py:Class; repeatable")
    add("--cases", type=Path, action="append", metavar="TABLE", help="your own images and questions")
    add("--dataset", action="append", metavar="NAME", help="a public dataset, or NAME@REVISION; repeatable")
    add("--n", type=positive, help="cases, or pairs, of each probe (default: the probe's own)")
    add("--limit", type=positive, metavar="N", help="keep only the first N cases, or pairs, of each probe")
    add("--seed", type=int, metavar="S", help="draws and samples the cases (default: 0)")
    add("--prompt", action="append", metavar="ID", help="a prompt, repeatable (default: each probe's first)")
    add("--reps", type=positive, metavar="N", help="how often each case is asked (default: 1)")
    add("--blur-sweep", action="store_true", default=None, help="sweep the blur in occlusion")
    add("--control", choices=["blind"], help="ask each case again with a grey image")


def spec_from(args: Namespace, default: Path | None = None) -> StudySpec:
    """`default` is the study file to take when neither a file nor a source of cases is named."""
    from dataclasses import replace

    from eyechart.registration.spec import StudySpec

    named = args.probe or args.cases or args.dataset or args.blur_sweep
    path = args.config or (None if named else default)
    if path:
        from eyechart.registration.study_file import load_study_file

        spec = load_study_file(path)
    elif named:
        spec = StudySpec(())
    else:
        raise InputError("nothing to ask: give -c FILE, --probe P, --cases TABLE or --dataset NAME")

    sources = _named_sources(args, spec)
    if sources:  # the file's other sources go, and so do its hypotheses about them
        kept = [*(args.probe or ()), *(dataset.partition("@")[0] for dataset in args.dataset or ())]
        if args.cases:
            kept.append("cases")
        spec = replace(spec, hypotheses=tuple(each for each in spec.hypotheses if each["probe"] in kept))
    sources = sources or list(spec.sources)
    if args.blur_sweep:
        sources = _with_blur_sweep(sources)
    if args.n:
        sources = [replace(source, n=args.n) for source in sources]
    if args.prompt:
        sources = [replace(source, prompts=()) for source in sources]
        spec = replace(spec, prompts=tuple(args.prompt))
    flags = {key: getattr(args, key) for key in ("seed", "reps", "limit", "control")}
    return replace(spec, sources=tuple(sources), **{k: v for k, v in flags.items() if v is not None})


def _named_sources(args: Namespace, spec: StudySpec) -> Sources:
    """The sources that flags name. A probe that the study file has too keeps the file's settings."""
    from eyechart.registration.spec import DatasetSource, ProbeSource, TableSource

    in_file = {s.name or s.probe: s for s in spec.sources if isinstance(s, ProbeSource)}
    sources: Sources = [in_file.get(name) or ProbeSource(name) for name in dict.fromkeys(args.probe or ())]
    tables = list(dict.fromkeys(args.cases or ()))
    for path in tables:
        called = "_".join(re.findall(r"[\w+-]+", path.stem))  # "site (1).csv" is site_1
        sources.append(TableSource(path, name=called if len(tables) > 1 else None))
    for dataset in dict.fromkeys(args.dataset or ()):
        name, _, revision = dataset.partition("@")
        sources.append(DatasetSource(name, revision=revision or None))
    return sources


def _with_blur_sweep(sources: Sources) -> Sources:
    from dataclasses import replace

    from eyechart.registration.spec import ProbeSource

    sources = sources or [ProbeSource("occlusion")]
    if not any(isinstance(source, ProbeSource) and source.probe == "occlusion" for source in sources):
        raise InputError("--blur-sweep is for --probe occlusion")
    return [
        replace(source, options={"blur_sweep": True})
        if isinstance(source, ProbeSource) and source.probe == "occlusion"
        else source
        for source in sources
    ]


def main(args: Namespace) -> int:
    from eyechart.registration.register import register

    registration = register(spec_from(args), args.output)
    print(table(["Probe", "Kinds", "Prompts", "Cases", "Controls"], _rows(registration), left=3))
    cases, images = counted(len(registration.cases), "case"), counted(len(registration.images()), "image")
    print(printable(f"Registered {cases} and {images} in {args.output}"))
    print(f"Registration {registration.pin}")
    return 0


def _rows(registration: Registration) -> list[tuple[str, str, str, int, int]]:
    rows = []
    for probe in registration.header["probes"]:
        cases = [case for case in registration.cases.values() if case["probe"] == probe]
        kinds = ", ".join(sorted({case["kind"] for case in cases}))
        controls = sum("control" in case for case in cases)
        rows.append((probe, kinds, ", ".join(registration.prompts(probe)), len(cases) - controls, controls))
    return rows
