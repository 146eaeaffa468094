import qt
import slicer
from driver import assert_fits, click_case, finish, open_panel, path, pick, press, screenshot

panel = open_panel()
cohort, training = panel.cohort.ui, panel.training.ui
screenshot("start")
assert not training.trainButton.enabled and "Load a cohort" in training.trainHint.text

press(cohort.tableButton, path("data") / "sts/train.csv")
assert cohort.casesTable.rowCount == 18
cohort.casesTable.item(17, 0).setCheckState(qt.Qt.Unchecked)
finish()
for row in (1, 3):
    click_case(row)
assert slicer.mrmlScene.GetNumberOfNodesByClass("vtkMRMLScalarVolumeNode") == 2
screenshot("cohort")

press(training.validateButton)
assert training.validationTable.mrmlTableNode().GetNumberOfRows() == 17 + 3
screenshot("cross-validation")
press(training.heldOutButton)
pick(panel.view.ui.viewBox, "Difference in HU")
screenshot("held-out")
assert_fits()

press(training.trainButton)
press(training.saveModelButton, path("scratch") / "model")
press(cohort.saveCohortButton, path("scratch") / "cohort.csv")
assert "STS_049" in (path("scratch") / "cohort.csv").read_text()
