import sys

import qt
import slicer
from driver import assert_fits, click_case, finish, idle, panel, path, pick, press, screenshot

assert "PseudoCTLib" not in sys.modules, "the library slows Slicer's start"
slicer.util.selectModule("SampleData")
slicer.util.findChild(slicer.util.getModuleWidget("SampleData").parent, "PseudoCTPhantomsPushButton").click()
finish()
cohort, patient, dose = panel().cohort.ui, panel().patient.ui, panel().dose.ui
assert cohort.casesTable.rowCount == 6
cohort.casesTable.item(5, 0).setCheckState(qt.Qt.Unchecked)
press(panel().training.ui.trainButton)
click_case(5)
screenshot("phantom-cohort")
press(patient.generateButton)
press(patient.compareButton)
pick(panel().view.ui.viewBox, "Reference CT beside")
screenshot("phantom-compare")

press(dose.doseButton)
assert float(dose.ratesTable.mrmlTableNode().GetCellText(0, 1)) > 95
screenshot("dose")
for view in ("Difference in dose", "Gamma"):
    pick(panel().view.ui.viewBox, view)
    screenshot(view.lower().replace(" ", "-"))
assert_fits()

model, mae = panel().logic.model.hash, patient.errorsTable.mrmlTableNode().GetCellText(0, 1)
assert slicer.util.saveScene(bundle := str(path("scratch") / "scene.mrb"))
slicer.mrmlScene.Clear()
idle()
assert cohort.casesTable.rowCount == 0 and not patient.generateButton.enabled
slicer.util.loadScene(bundle)
idle(0.3)
assert cohort.casesTable.rowCount == 6 and cohort.casesTable.item(5, 0).checkState() == qt.Qt.Unchecked
press(patient.generateButton)
press(patient.compareButton)
assert (panel().logic.model.hash, patient.errorsTable.mrmlTableNode().GetCellText(0, 1)) == (model, mae)
screenshot("reopened")
