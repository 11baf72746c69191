"""Write probes' images, a contact sheet for each probe, and a case table."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from eyechart.cli.options import add_output, positive
from eyechart.errors import InputError
from eyechart.text import counted, printable


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--probe", action="append", metavar="P", help="a probe, repeatable (default: all)")
    parser.add_argument(
        "--n", type=positive, help="cases, or pairs, of each probe (default: the probe's own)"
    )
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="the seed (default: 0)")
    parser.add_argument("--blur-sweep", action="store_true", help="sweep the blur in occlusion")
    add_output(parser, "DIR", "a new or empty folder")


def main(args: Namespace) -> int:
    from eyechart.probes.registry import find_probe, probe_names
    from eyechart.registration.spec import MOST_CASES
    from eyechart.registration.tables.export import file_stem, write_case_table, write_images

    names = args.probe or (["occlusion"] if args.blur_sweep else probe_names())
    if args.blur_sweep and "occlusion" not in names:
        raise InputError("--blur-sweep is for --probe occlusion")
    if args.n and args.n > MOST_CASES:
        raise InputError(f"--n must be at most {MOST_CASES:,}")
    folder: Path = args.output
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{printable(str(folder))} is in use; give -o a new or empty folder")
    probes = [
        find_probe(name, blur_sweep=True) if args.blur_sweep and name == "occlusion" else find_probe(name)
        for name in names
    ]

    rows = []
    for stem, probe in {file_stem(probe): probe for probe in probes}.items():
        written = list(write_images(probe, args.n or probe.default_n, args.seed, folder))
        print(printable(f"{probe.name}: {counted(len(written), 'case')}, sheet {folder / stem}.png"))
        rows += written
    write_case_table(rows, folder / "cases.csv")
    print(printable(f"case table: {folder / 'cases.csv'}"))
    return 0
