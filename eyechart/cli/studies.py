"""From a STUDY argument to a verified study: a folder, a pinned name or an address, fetched if need be."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

from eyechart.cli import complain, progress
from eyechart.errors import EvidenceError, EyechartError, IncompleteError, InputError
from eyechart.evidence.files import file_pin, has_files
from eyechart.evidence.hub.source import SCHEME, address_target
from eyechart.evidence.layout import CALLS, INPUTS, JOURNAL, MANIFEST
from eyechart.evidence.pins import PinsFile, Target
from eyechart.evidence.study import Study
from eyechart.evidence.verify import verify
from eyechart.scoring.tally import Score, score
from eyechart.text import unknown


def pins_file(args: argparse.Namespace, *, create: bool = False) -> PinsFile:
    if args.manifest:
        if not create and not args.manifest.exists():
            raise InputError(f"{args.manifest}: no such pins file")
        return PinsFile(args.manifest)
    path = args.launcher.with_name(MANIFEST) if args.launcher else Path(MANIFEST)
    # The working folder may hold a manifest.json of another kind: a study's own, for one.
    if not create and path.is_file() and b'"studies"' not in path.read_bytes():
        path = path.with_name("no-pins.json")
    return PinsFile(path)


def find_target(args: argparse.Namespace, study: str) -> Target:
    pinned = pins_file(args).targets()
    folder = Path(study)
    by_name = [target for target in pinned if target.name == study]
    if study.startswith(SCHEME):
        target = address_target(study)
    # A folder of that name wins, or a new run could be shown the tally of the study that it is named after.
    elif (folder / INPUTS).exists() or (folder.is_dir() and not by_name):
        here = [target for target in pinned if target.folder.resolve() == folder.resolve()]
        target = here[0] if here else _folder_target(study, pinned)
    elif by_name:
        target = by_name[0]
    else:
        raise InputError(f"no such folder, and {unknown('pinned study', study, (t.name for t in pinned))}")
    if study_id := getattr(args, "id", None):
        target = target._replace(pins=(*target.pins, (MANIFEST, f"sha256:{study_id}")))
    return target


def _folder_target(study: str, pinned: list[Target]) -> Target:
    """A registration that has been published keeps its source, so that a run on the folder records it."""
    folder = Path(study)
    published = [target for target in pinned if target.source and MANIFEST not in dict(target.pins)]
    bare = (folder / INPUTS).is_file() and not any((folder / n).exists() for n in (MANIFEST, CALLS, JOURNAL))
    for target in published if bare else ():
        if dict(target.pins)[INPUTS] == file_pin(folder / INPUTS):
            return target._replace(name=study, folder=folder)
    return Target(study, folder)


def find_targets(args: argparse.Namespace) -> list[Target]:
    """Those named, or else every pinned study that is not on request."""
    if args.id and len(args.studies) != 1:
        raise InputError("--id goes with exactly one STUDY")
    if args.studies:
        return [find_target(args, study) for study in args.studies]
    pinned = pins_file(args).targets()
    if not pinned:
        raise InputError("no study is pinned here: name a study's folder, or a pins file with --manifest")
    for target in pinned:
        if target.on_request:
            print(
                f"{target.name} is on request: {command_line(args, args.argv[0], target.name)}",
                file=sys.stderr,
            )
    return [target for target in pinned if not target.on_request]


def command_line(args: argparse.Namespace, command: str, study: str) -> str:
    """A command on a study, spelled the way this user starts eyechart."""
    import shlex

    words = ["python3", f"{command}.py"] if args.launcher else ["eyechart", command]
    return shlex.join([*words, study, *(["--manifest", str(args.manifest)] if args.manifest else [])])


def fetch_target(args: argparse.Namespace, target: Target) -> None:
    if getattr(args, "offline", False):
        raise IncompleteError(f"{target.name} is not on disk: {command_line(args, 'fetch', target.name)}")
    from eyechart.evidence.hub.fetch import fetch  # its network modules are slow to import

    fetch(target, progress)


def open_target(args: argparse.Namespace, target: Target) -> Study:
    if target.source and not has_files(target.folder):
        fetch_target(args, target)
    return verify(target.folder, target.pins, target.name)


def require_tally(result: Score, target: Target) -> None:
    """Refuse a score that is not the pinned one."""
    if target.tally is None:
        return
    computed = result.pinned_form()
    problems = [
        f"{key}: pinned {target.tally[key]}, computed {computed[key]}"
        for key in computed
        if key in target.tally and target.tally[key] != computed[key]
    ]
    if problems:
        raise EvidenceError(f"{target.name}: the pinned tally does not hold", problems)


def open_scores(args: argparse.Namespace) -> list[Score]:
    """Each STUDY, verified, scored and held against its pinned tally. Needs `add_studies` and `add_code`."""
    scores = []
    for target in find_targets(args):
        scores.append(score(open_target(args, target), args.code))
        require_tally(scores[-1], target)
    return scores


def for_each_target(
    args: argparse.Namespace, act: Callable[[argparse.Namespace, Target], int], *, apart: bool = True
) -> int:
    """Go on past a study that fails, and return the gravest status. `apart` puts a blank line between two."""
    statuses: list[int] = []
    for target in find_targets(args):
        if statuses and apart:
            print()
        try:
            statuses.append(act(args, target))
        except EyechartError as error:
            statuses.append(complain(error))
    return min(filter(None, statuses), default=0)
