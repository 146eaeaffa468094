"""For the benchmark: the time from each click to the result in the views."""

import json
import runpy
import time

import slicer
from driver import click_case, open_panel, path, press

import PseudoCT
from PseudoCTLib import load_cohort, train

seconds, scratch = {}, path("scratch")


def timed(name, work):
    start = time.perf_counter()
    work()
    seconds[name] = time.perf_counter() - start


timed("Module's share of Slicer's start", lambda: runpy.run_path(PseudoCT.__file__))
panel = open_panel()
press(panel.cohort.ui.tableButton, scratch / "cohort.csv")
press(panel.training.ui.trainButton)  # the first job also imports what it needs
for name, button in {
    "Train": panel.training.ui.trainButton,
    "Cross-validate": panel.training.ui.validateButton,
}.items():
    seconds[name] = press(button)
timed("Train, library alone", lambda: train(load_cohort(scratch / "cohort.csv")))
(scratch / "in-slicer").mkdir()
seconds["Report"] = press(panel.training.ui.reportButton, scratch / "in-slicer")
slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutOneUpRedSliceView)
press(panel.cohort.ui.tableButton, scratch / "new.csv")
click_case(0)
patient = panel.patient.ui
press(patient.generateButton)
for name, button in {
    "Generate": patient.generateButton,
    "Evaluate": patient.compareButton,
    "Dose check": panel.dose.ui.doseButton,
}.items():
    seconds[name] = press(button)
(scratch / "series").mkdir()
seconds["Generate and export DICOM"] = press(patient.exportButton, scratch / "series")
panel.logic.load_model(path("network"))
press(patient.generateButton)
seconds["Generate with a network"] = press(patient.generateButton)
panel.logic.patient.set_input("ct", slicer.util.loadVolume(str(scratch / "moved.nii.gz")))
seconds["Register"] = press(patient.registerButton)
(scratch / "slicer.json").write_text(json.dumps(seconds))
