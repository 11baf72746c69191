"""`python -m benchmarks [NAME...]` runs those benchmarks with their defaults, or all of them."""

from __future__ import annotations

import subprocess
import sys

NAMES = (
    "hosted",
    "scale",
    "commands",
    "features",
    "jobs",
    "local_models",
    "calibration",
    "adaptive",
    "exam",
    "why",
    "choices",
    "page",
    "photos",
    "workloads",
    "agreement",
)

for name in sys.argv[1:] or NAMES:
    if name not in NAMES:
        sys.exit(f"the benchmarks are {', '.join(NAMES)}")
    print(f"\n{name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
