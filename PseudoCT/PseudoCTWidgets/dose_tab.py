"""The dose check's tab."""

from slicer.i18n import tr as _

from PseudoCTLib.dose.beam_model import BEAM_MODELS
from PseudoCTLib.dose.settings import PlanSettings
from PseudoCTScene import segments
from PseudoCTScene.logic import Logic
from PseudoCTWidgets.form import Attempt, Form, choose, show_table


class DoseTab(Form):
    def __init__(self, logic: Logic, attempt: Attempt) -> None:
        super().__init__("Dose", logic, attempt)
        ui, dose = self.ui, logic.dose
        self.on(ui.targetBox, "activated(int)", lambda index: dose.set_target(ui.targetBox.itemData(index)))
        self.on(ui.pointSelector, "currentNodeChanged(vtkMRMLNode*)", dose.set_point)
        self.on(ui.beamsBox, "activated(int)", lambda index: dose.set_plan(arrangement=ui.beamsBox.itemData(index)))
        self.on(ui.energyBox, "activated(int)", lambda index: dose.set_plan(energy_mv=ui.energyBox.itemData(index)))
        self.on(ui.prescriptionBox, "valueChanged(double)", lambda gy: dose.set_plan(prescription_gy=gy))
        self.on(ui.marginBox, "valueChanged(double)", lambda mm: dose.set_plan(margin_mm=mm))
        self.on(ui.curvePath, "currentPathChanged(QString)", lambda path: dose.set_plan(curve=path))
        self.button(ui.doseButton, dose.compare, dose.missing, ui.doseHint)
        self.button(ui.plannedButton, self._compare_planned, self._missing_planned)
        for path in (ui.referenceDosePath, ui.evaluatedDosePath):
            self.on(path, "currentPathChanged(QString)", str)  # so that the button is refreshed
        ui.placeWidget.placeMultipleMarkups = ui.placeWidget.ForcePlaceSingleMarkup
        ui.placeWidget.placeButton().show()

    def show_state(self) -> None:
        ui, case = self.ui, self.logic.case
        segmentation, choices = case.segmentation, self.logic.settings.get("plan", {})
        free = [
            each
            for each in segments.segment_ids(segmentation)
            if segments.role_of(segmentation, each) in ("", "target")
        ]
        target = next(iter(segments.segment_ids(segmentation, "target")), "")
        choose(ui.targetBox, {"": _("None"), **{each: segments.name_of(segmentation, each) for each in free}}, target)
        ui.pointSelector.setCurrentNode(case.reference("point"))
        ui.placeWidget.setCurrentNode(case.reference("point"))
        ui.targetBox.enabled = ui.pointSelector.enabled = bool(case.mr1)
        ui.curvePath.currentPath = choices.pop("curve", "")
        plan = vars(PlanSettings()) | choices
        choose(ui.beamsBox, {"three-field": _("Three fields"), "box": _("Four-field box")}, plan["arrangement"])
        choose(ui.energyBox, {energy: f"{energy} MV" for energy in BEAM_MODELS}, plan["energy_mv"])
        ui.prescriptionBox.value, ui.marginBox.value = plan["prescription_gy"], plan["margin_mm"]
        show_table(ui.ratesTable, case.reference("pass_rates"))
        show_table(ui.pointsTable, case.reference("dvh_points"))

    def _missing_planned(self) -> str:
        return (
            ""
            if self.ui.referenceDosePath.currentPath and self.ui.evaluatedDosePath.currentPath
            else _("Choose both doses.")
        )

    def _compare_planned(self) -> None:
        ui = self.ui
        structures = [path] if (path := ui.structuresPath.currentPath) else []
        self.logic.dose.compare_planned(ui.referenceDosePath.currentPath, ui.evaluatedDosePath.currentPath, structures)
