"""`python3 -S core STUDY --id SHA256`: check a sealed study with a copy of this folder alone."""

import argparse
import sys
from collections import Counter
from importlib import import_module
from pathlib import Path

if not __package__:  # started as a folder, so make the folder a package that the imports below can find
    __package__ = "eyechart_core"
    sys.modules[__package__] = type(sys)(__package__)
    import_module(__package__).__path__ = [str(Path(__file__).parent)]

from .files import MANIFEST, EyechartError, digest
from .records import OUTCOMES, UNSCORED, Case
from .score import score, tally_of
from .verify import verify


def _heading(case: Case) -> str:
    return case.aside or ("controls" if case.control else "copies" if case.derived else "outcomes")


def main() -> int:
    parser = argparse.ArgumentParser(prog="core", description=__doc__)
    parser.add_argument("study", type=Path, help="the folder of a sealed study")
    parser.add_argument("--id", metavar="SHA256", help="the id that the study must have")
    args = parser.parse_args()
    try:
        study = verify(args.study, [] if args.id is None else [(MANIFEST, f"sha256:{args.id.lower()}")])
        scored = score(study.calls, study.registration.rules)
    except EyechartError as error:
        print(*(ascii(line)[1:-1] for line in [error.message, *error.problems]), sep="\n  ", file=sys.stderr)
        return error.status
    print(f"id {study.id}", *(f"note: {ascii(caveat)[1:-1]}" for caveat in study.caveats), sep="\n")
    counts = Counter((_heading(call.case), outcome) for call, outcome, _ in scored)
    for heading in ("outcomes", "controls", "copies"):
        outcomes = [*OUTCOMES, *[UNSCORED] * bool(counts[heading, UNSCORED])]
        if any(counts[heading, outcome] for outcome in outcomes):
            print(f"{heading}:", ", ".join(f"{counts[heading, outcome]} {outcome}" for outcome in outcomes))
    print(f"outcomes_sha256 {tally_of(scored)['outcomes_sha256']}")
    print(f"rules_sha256 {digest(study.registration.rules)}")
    return 3 if any(outcome == "error" and not call.given_up for call, outcome, _ in scored) else 0


if __name__ == "__main__":
    sys.exit(main())
