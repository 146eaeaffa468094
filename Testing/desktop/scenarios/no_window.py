"""Runs the script in the manual as it stands there."""

import re
import shutil
from pathlib import Path

import slicer
from driver import path

assert slicer.util.mainWindow() is None
shutil.copytree(path("cohort"), ".", dirs_exist_ok=True)
manual = (Path(__file__).parents[3] / "docs" / "slicer-scripting.md").read_text(encoding="utf-8")
exec(re.search(r"```python\n(.*?)```", manual, re.S)[1], {"slicer": slicer})
assert slicer.util.arrayFromVolume(slicer.util.loadVolume(str(path("scratch") / "pct.nrrd"))).max() > 300
slicer.util.getModuleWidget("PseudoCT")  # the panel builds with no main window too
