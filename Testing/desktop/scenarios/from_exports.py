import slicer
from driver import click_case, finish, idle, open_panel, path, pick, press, screenshot, turn_to

panel, scratch = open_panel(), path("scratch")
cohort, patient, dose = panel.cohort.ui, panel.patient.ui, panel.dose.ui
press(cohort.scanButton, scratch / "exports", scratch / "scanned.csv")
assert cohort.casesTable.rowCount == 2
(scratch / "prepared").mkdir()
press(cohort.prepareButton, scratch / "prepared")
assert float(cohort.casesTable.item(0, 3).text()) > 0.65
click_case(0)
pick(panel.view.ui.viewBox, "CT magenta")
screenshot("registration")

volumes = [slicer.util.loadVolume(str(scratch / "third" / f"{column}.nii.gz")) for column in ("mr1", "mr2", "ct")]
for selector, volume in zip([*(row[1] for row in panel.patient.mr_rows), patient.ctSelector], volumes, strict=True):
    pick(selector, volume)
press(patient.registerButton)
press(cohort.addButton)
assert cohort.casesTable.item(2, 4).text() == "bone, body, excluded"
press(panel.training.ui.trainButton)
assert panel.logic.model.profile.cases == 3
press(patient.modelInfoButton)
assert "Self-test passed" in panel.ui.messageLabel.text

click_case(1)
turn_to(patient.manufacturerEdit)
patient.manufacturerEdit.text = "Acme"
patient.manufacturerEdit.editingFinished()
(scratch / "out").mkdir()
press(patient.exportButton, scratch / "out")

turn_to(dose.pointSelector)
dose.pointSelector.addNode()
finish()
dose.placeWidget.placeButton().click()
red = slicer.app.layoutManager().sliceWidget("Red")
centre = red.sliceView().width // 2, red.sliceView().height // 2
slicer.util.clickAndDrag(red, start=centre, end=centre)
idle(0.2)
pick(dose.beamsBox, "Four")
press(dose.doseButton)
screenshot("dose-at-a-point")

turn_to(dose.referenceDosePath)
planned = path("data") / "planning-system-rt"
dose.referenceDosePath.currentPath = dose.evaluatedDosePath.currentPath = str(planned / "rtdose.dcm")
dose.structuresPath.currentPath = str(planned / "rtss.dcm")
press(dose.plannedButton)
assert dose.ratesTable.mrmlTableNode().GetCellText(0, 1) == "100.00"
screenshot("planning-system")
