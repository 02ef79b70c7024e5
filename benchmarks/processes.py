"""Running our command and the peers' scripts as timed processes."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]


def timed(command, environment=None):
    """The process's seconds from start to exit, and the JSON object on its last line."""
    started = time.perf_counter()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=environment)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr[-3000:]}")
    return time.perf_counter() - started, json.loads(done.stdout.splitlines()[-1])


def ours(*arguments):
    return timed([sys.executable, "-m", "widedeep", *arguments, "--json"])


def peer(environment, script, *arguments, **variables):
    """Run a script of `peers/` in the Makefile's `.venv-ENVIRONMENT`, with its BLAS left to choose its kernels."""
    subprocess.run(["make", "--silent", f".venv-{environment}"], cwd=ROOT, check=True)
    variables |= {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    return timed([ROOT / f".venv-{environment}/bin/python", ROOT / "benchmarks/peers" / script, *arguments], variables)


def row(*cells):
    print("| " + " | ".join(f"{c:.5g}" if isinstance(c, float) else str(c) for c in cells) + " |", flush=True)
