"""Starts the Slicer application that `SLICER_EXECUTABLE` names, on one script of `scenarios`."""

import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[1]
SLICER = os.environ.get("SLICER_EXECUTABLE")


def launch(scenario, scratch, *options, module=CHECKOUT / "PseudoCT", **paths):
    """Gives Slicer's output, and fails if the scenario does or any Python error is in it."""
    headless = sys.platform == "linux" and "DISPLAY" not in os.environ
    command = ["xvfb-run", "-a", "-s", "-screen 0 1440x900x24"] * headless
    command += [SLICER, "--no-splash", "--disable-settings", "--ignore-slicerrc", *options]
    code = f"import sys; sys.path.append({str(HERE)!r}); import driver; driver.run({scenario!r})"
    command += ["--additional-module-paths", str(module), "--python-code", code]
    named = {f"PSEUDOCT_{name.upper()}": str(path) for name, path in {"scratch": scratch, **paths}.items()}
    done = subprocess.run(command, env=os.environ | named, cwd=scratch, capture_output=True, text=True, timeout=1200)
    log = done.stdout + done.stderr
    assert done.returncode == 0 and "Scenario passed" in log and "Traceback" not in log, log
    return log
