import time

import slicer
from driver import click_case, finish, idle, open_panel, path, press, screenshot

panel = open_panel()
training, scene = panel.training.ui, slicer.mrmlScene
press(panel.cohort.ui.phantomsButton)

press(training.validateButton, wait=False)
idle(60, lambda: panel.ui.progressBar.value > 10)
assert not training.trainButton.enabled and "Wait for" in training.trainButton.toolTip
screenshot("progress")
start = time.monotonic()
panel.ui.stopButton.click()
finish()
print(f"Stop took {time.monotonic() - start:.2f} s")
assert panel.ui.messageLabel.text == "Stopped." and not training.validationTable.visible

press(training.trainButton)
click_case(0)
slicer.util.saveScene(bundle := str(path("scratch") / "scene.mrb"))
press(panel.patient.ui.generateButton, wait=False)
scene.RemoveNode(panel.logic.case.mr1)
finish()
assert "dropped" in panel.ui.messageLabel.text

press(training.trainButton, wait=False)
slicer.util.loadScene(bundle)
finish()
assert panel.cohort.ui.casesTable.rowCount == 12 and "Trained" in panel.ui.messageLabel.text

press(training.trainButton, wait=False)
scene.Clear()
finish()
assert panel.logic.model is None
