import slicer
from driver import idle, open_panel, panel

before = open_panel()
slicer.util.getModuleWidget("PseudoCT").onReloadAndTest()
idle(0.3)
assert panel() is not before and type(panel()) is not type(before)
assert before.patient.widget.mrmlScene() is None
assert panel().patient.ui.errorsTable.mrmlTableNode() is not None
