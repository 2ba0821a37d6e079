"""Run every benchmark, or those named: `python -m benchmarks planning learning`."""

import pkgutil
import subprocess
import sys
from pathlib import Path

# Each runs in a process of its own, so that one's threads and memory cannot slow the next.
modules = pkgutil.iter_modules([str(Path(__file__).parent)])
available = [each.name.removeprefix("bench_") for each in modules if each.name.startswith("bench_")]
failed = [
    name
    for name in sys.argv[1:] or available
    if subprocess.run([sys.executable, "-m", f"benchmarks.bench_{name}"]).returncode
]
if failed:
    sys.exit(f"Did not finish: {', '.join(failed)}. The benchmarks are {', '.join(available)}.")
