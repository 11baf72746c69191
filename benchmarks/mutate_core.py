"""Disable each check in `eyechart/core` in turn, and list those whose removal no test notices.

    python -m benchmarks.mutate_core [--only verify.py:120 --only files.py] [--jobs N] [TESTS ...]

A check is a call of `require` or `refuse`, a `raise`, or a `yield` of a caveat. The work is done in a scratch
copy of the repository. The tests first run once, to learn which of them reach each check. Each mutant then
runs in a fork of this process, and meets those tests first. The exit status is 1 if any mutant survives.
"""

import argparse
import ast
import copy
import importlib
import json
import os
import shutil
import signal
import sys
import tempfile
import time
from multiprocessing import get_context
from multiprocessing.connection import wait
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).resolve().parent.parent
CORE = Path("eyechart/core")
CAVEATS = {"_caveats", "_coverage"}  # the generators in verify.py whose items are caveats
PRELOADED = ("hypothesis", "jsonschema", "PIL.Image", "requests", "yaml")  # imported once, before any fork
FORK = get_context("fork")


class Check(NamedTuple):
    file: str
    line: int
    column: int
    text: str

    @property
    def place(self):
        return f"{self.file}:{self.line}"


def checks_in(tree):
    """The statements that are checks."""
    caveats = {
        node
        for function in ast.walk(tree)
        if isinstance(function, ast.FunctionDef) and function.name in CAVEATS
        for node in ast.walk(function)
    }
    for node in ast.walk(tree):
        value = node.value if isinstance(node, ast.Expr) else None
        called = value.func if isinstance(value, ast.Call) else None
        name = getattr(called, "id", None) or getattr(called, "attr", "")
        is_caveat = isinstance(value, (ast.Yield, ast.YieldFrom)) and node in caveats
        if isinstance(node, ast.Raise) or name in ("require", "refuse", "require_sound") or is_caveat:
            yield node


def all_checks():
    return sorted(
        Check(path.name, node.lineno, node.col_offset, ast.unparse(node))
        for path in (ROOT / CORE).glob("*.py")
        for node in checks_in(ast.parse(path.read_bytes()))
    )


def rewritten(path, change):
    """The file's source, with the statements `change(check, node)` in place of each check."""
    tree = ast.parse(path.read_bytes())
    checks = set(checks_in(tree))

    class Rewriter(ast.NodeTransformer):
        def visit(self, node):
            if node in checks:
                return change((path.name, node.lineno, node.col_offset), node)
            return self.generic_visit(node)

    return ast.unparse(ast.fix_missing_locations(Rewriter().visit(tree)))


def disabled(node):
    """A `require` still works out its condition, which may have an effect or hold a check of its own."""
    value = getattr(node, "value", None)
    if isinstance(value, (ast.Yield, ast.YieldFrom)):
        return ast.parse("yield from ()").body
    if isinstance(value, ast.Call) and getattr(value.func, "id", None) == "require":
        return [ast.Expr(value.args[0])]
    return [ast.Pass()]


def traced(place, node):
    """The check, and a note in `builtins.reached` each time that it is run, or that a `require` fails."""
    note = f"getattr(__import__('builtins'), 'reached', lambda *a: a[1])({place!r}, False)"
    call = ast.parse(note).body[0]
    value = getattr(node, "value", None)
    if isinstance(value, ast.Call) and getattr(value.func, "id", None) == "require":
        node = copy.deepcopy(node)
        call.value.args[1] = node.value.args[0]
        node.value.args[0] = call.value
        return [node]
    return [call, node]


class Tracer:
    """A pytest plugin that records, for each check, the tests that reach it and those in which it fails."""

    def __init__(self):
        self.test, self.reached, self.seconds = "", {}, {}

    def __call__(self, place, holds):
        tests = self.reached.setdefault(place, {})
        tests[self.test] = tests.get(self.test, False) or not holds
        return holds

    def pytest_runtest_logstart(self, nodeid):
        self.test = nodeid

    def pytest_runtest_logreport(self, report):
        self.seconds[report.nodeid] = self.seconds.get(report.nodeid, 0) + report.duration


class Reorder:
    """A pytest plugin that runs the given tests first, and records which test failed."""

    def __init__(self, first):
        self.places, self.failed = {test: place for place, test in enumerate(first)}, None

    def pytest_collection_modifyitems(self, items):
        items.sort(key=lambda item: self.places.get(item.nodeid, len(self.places)))

    def pytest_runtest_logreport(self, report):
        self.failed = report.nodeid if report.failed else self.failed


def run_tests(folder, tests, plugin):
    """In a fork. Its output goes to `pytest.log`, and its exit status is pytest's."""
    os.setpgrp()
    os.chdir(folder)
    sys.path.insert(0, str(folder))
    os.environ["PYTHONPATH"] = str(folder)  # for the tests that start another Python
    log = os.open("pytest.log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    os.dup2(log, 1)
    os.dup2(log, 2)
    assert Path(importlib.import_module("eyechart").__file__).is_relative_to(folder)
    flags = ["-x", "-q", "--tb=line", "-p", "no:cacheprovider", "-p", "no:xdist", f"--basetemp={folder}/tmp"]
    return int(pytest.main([*flags, *tests], [plugin]))


def trace(folder, tests):
    tracer = Tracer()
    sys.modules["builtins"].reached = tracer
    status = run_tests(folder, tests, tracer)
    order = {
        str(place): sorted(filter(None, found), key=lambda test: (not found[test], tracer.seconds[test]))
        for place, found in tracer.reached.items()
    }
    (folder / "reached.json").write_text(json.dumps(order))
    sys.exit(status)


def try_mutant(folder, tests, first):
    plugin = Reorder(first)
    status = run_tests(folder, tests, plugin)
    (folder / "failed").write_text(plugin.failed or "the collection of the tests")
    sys.exit(status)


def write_core(folder, originals, change, only=None):
    """Cached bytecode is known by a file's size and its time in seconds, so none of the core's is kept."""
    shutil.rmtree(folder / CORE)
    shutil.copytree(originals, folder / CORE)
    for path in originals.glob(only or "*.py"):
        (folder / CORE / path.name).write_text(rewritten(path, change), "utf-8")


def first_run(folder, originals, tests):
    """By check, the tests to try first; and the seconds that all the tests take."""
    write_core(folder, originals, traced)
    started, process = time.monotonic(), FORK.Process(target=trace, args=(folder, tests))
    process.start()
    process.join()
    if process.exitcode:
        sys.exit(f"{(folder / 'pytest.log').read_text()[-3000:]}\nThe tests fail without any mutation.")
    return json.loads((folder / "reached.json").read_text()), time.monotonic() - started


def verdicts(checks, folders, originals, tests, reached, seconds):
    """Each check, with what noticed its removal or else None. A mutant that hangs is noticed."""
    waiting, free, running = list(reversed(checks)), list(folders), {}
    try:
        while waiting or running:
            while waiting and free:
                check, folder = waiting.pop(), free.pop()
                write_core(
                    folder,
                    originals,
                    lambda place, node, own=check[:3]: disabled(node) if place == own else node,
                    check.file,
                )
                (folder / "failed").write_text("a crash")
                first = reached.get(str(check[:3]), [])
                process = FORK.Process(target=try_mutant, args=(folder, tests, first))
                process.start()
                running[process] = check, folder, time.monotonic() + 3 * seconds + 30
            wait([process.sentinel for process in running], timeout=1)
            for process, (check, folder, deadline) in list(running.items()):
                if process.is_alive() and time.monotonic() > deadline:
                    os.killpg(process.pid, signal.SIGKILL)
                    process.join()
                    (folder / "failed").write_text("the time limit")
                if not process.is_alive():
                    del running[process]
                    free.append(folder)
                    yield check, (folder / "failed").read_text() if process.exitcode else None
    finally:
        for process in filter(FORK.Process.is_alive, running):
            os.killpg(process.pid, signal.SIGKILL)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tests", nargs="*", default=["tests/core"], help="default: tests/core")
    parser.add_argument("--only", action="append", metavar="FILE[:LINE]", help="these checks; repeatable")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="mutants at once")
    parser.add_argument("--list", action="store_true", help="print the checks, and run nothing")
    args = parser.parse_args()
    checks = [each for each in all_checks() if not args.only or {each.file, each.place} & set(args.only)]
    if not checks:
        parser.error("--only names no check; see --list")
    if args.list:
        print(*(f"{check.place}  {check.text[:100]}" for check in checks), sep="\n")
        return 0
    for module in PRELOADED:
        importlib.import_module(module)
    survivors = []
    with tempfile.TemporaryDirectory() as name:
        scratch, skipped = Path(name).resolve(), shutil.ignore_patterns(".*", "__pycache__", "runs", "build")
        folders = [scratch / str(job) for job in range(max(1, args.jobs))]
        shutil.copytree(ROOT, folders[0], ignore=skipped)
        originals = shutil.copytree(folders[0] / CORE, scratch / "core")
        for folder in folders[1:]:
            shutil.copytree(folders[0], folder)
        reached, seconds = first_run(folders[0], originals, args.tests)
        print(f"The tests pass in {seconds:.1f} s. Trying {len(checks)} checks.", flush=True)
        for check, noticed in verdicts(checks, folders, originals, args.tests, reached, seconds):
            print(f"{check.place:20} {f'noticed by {noticed[:120]}' if noticed else 'SURVIVED'}", flush=True)
            survivors += [] if noticed else [check]
    print(f"\n{len(checks) - len(survivors)} of {len(checks)} removals were noticed.")
    for check in sorted(survivors):
        print(f"{check.place}{'' if str(check[:3]) in reached else ' (never reached)'}  {check.text[:150]}")
    return int(bool(survivors))


if __name__ == "__main__":
    sys.exit(main())
