"""The module's panel: the tabs, and above them the progress and the outcome of the last job."""

import html
from collections.abc import Callable
from typing import Any

import qt
import slicer
import vtk
from slicer.i18n import tr as _

from PseudoCTLib.core.errors import Cancelled, PseudoCTError
from PseudoCTScene.jobs import BackgroundJobs
from PseudoCTScene.logic import Logic
from PseudoCTScene.records import Scene
from PseudoCTWidgets.cohort_tab import CohortTab
from PseudoCTWidgets.dose_tab import DoseTab
from PseudoCTWidgets.drawing import Drawing
from PseudoCTWidgets.form import Form
from PseudoCTWidgets.patient_tab import PatientTab
from PseudoCTWidgets.training_form import TrainingForm
from PseudoCTWidgets.view_form import ViewForm

_FLAG_COLOUR, _REFUSAL_COLOUR = "#c77700", "#e0342c"
_MOST_FLAGS = 6


class Panel(Form):
    def __init__(self, scene: Scene) -> None:
        self.jobs = BackgroundJobs(scene)
        super().__init__("Panel", Logic(scene, self.jobs), self.attempt)
        self.refusal = ""
        parts = self.logic, self.attempt
        self.view, self.patient, self.drawing = ViewForm(*parts), PatientTab(*parts), Drawing(*parts)
        self.cohort, self.training, self.dose = CohortTab(*parts), TrainingForm(*parts), DoseTab(*parts)
        pages: dict[Any, list[Form]] = {
            self.ui.viewPlace: [self.view],
            self.ui.patientPage: [self.patient, self.drawing],
            self.ui.cohortPage: [self.cohort, self.training],
            self.ui.dosePage: [self.dose],
        }
        for page, forms in pages.items():
            for number, form in enumerate(forms):
                page.layout().insertWidget(number, form.widget)
        self._forms = [self, *(form for forms in pages.values() for form in forms)]
        self.ui.stopButton.connect("clicked()", self.jobs.stop)
        self.ui.tabs.connect("currentChanged(int)", self._turn_page)
        self._polling, self._refresher = qt.QTimer(self.widget), qt.QTimer(self.widget)
        self._polling.connect("timeout()", self._poll)
        self._refresher.setSingleShot(True)
        self._refresher.connect("timeout()", self.refresh_all)
        self._observed: list[tuple[Any, int]] = []
        self._turn_page(0)
        self.refresh_all()

    def load_phantoms(self) -> None:
        self.ui.tabs.setCurrentWidget(self.ui.cohortPage)
        self.cohort.ui.phantomsButton.click()

    def attempt(self, action: Callable[[], Any]) -> None:
        self.refusal = ""
        try:
            action()
        except Cancelled as stop:
            self.jobs.tell(str(stop))
        except PseudoCTError as error:
            self.refusal = str(error)
        except Exception as error:
            self.refusal = _("Unexpected error, which is in Slicer's log: {error}").format(error=repr(error))
            raise
        finally:
            if self.jobs.busy:
                self._polling.start(0)
            self.refresh_all()

    def refresh_all(self) -> None:
        scene, case = self.logic.scene, self.logic.case
        self._forget()
        segment_events = [
            getattr(slicer.vtkSegmentation, name)
            for name in ("SourceRepresentationModified", "SegmentAdded", "SegmentRemoved", "SegmentModified")
        ]
        watched = [
            (scene, [scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent]),
            (self.logic.settings.node, [vtk.vtkCommand.ModifiedEvent]),
            (case.node, [vtk.vtkCommand.ModifiedEvent]),
            (case.segmentation, segment_events),
            (
                case.reference("point"),
                [slicer.vtkMRMLMarkupsNode.PointPositionDefinedEvent, slicer.vtkMRMLMarkupsNode.PointRemovedEvent],
            ),
        ]
        self._observed = [
            (node, node.AddObserver(event, self._changed)) for node, events in watched if node for event in events
        ]
        if not scene.IsBatchProcessing():
            for form in self._forms:
                form.refresh(_("Wait for the job that is running, or stop it.") if self.jobs.busy else "")

    def show_state(self) -> None:
        message, flags = self.jobs.told
        lines = [_coloured(self.refusal, _REFUSAL_COLOUR)] if self.refusal else [html.escape(message)]
        if not self.refusal:
            lines += [_coloured(flag.message, _FLAG_COLOUR) for flag in flags[:_MOST_FLAGS]]
        self.ui.messageLabel.text = "<br>".join(lines)
        self.ui.messageLabel.visible = not self.jobs.busy and any(lines)
        self.ui.moreFlags.plainText = "\n".join(flag.message for flag in flags[_MOST_FLAGS:])
        self.ui.moreFlags.visible = not (self.jobs.busy or self.refusal) and len(flags) > _MOST_FLAGS
        self.ui.progressRow.visible = self.jobs.busy

    def enter(self) -> None:
        self.drawing.enter()
        self.refresh_all()

    def exit(self) -> None:
        self.drawing.exit()

    def close(self) -> None:
        self._polling.stop()
        self._refresher.stop()
        self.jobs.close()
        self._forget()
        for form in self._forms[1:]:
            form.close()
        super().close()

    def _poll(self) -> None:
        fraction, step = self.jobs.step
        self.ui.progressBar.value, self.ui.stepLabel.text = round(100 * fraction), step
        if self.jobs.wait():
            self._polling.stop()
            self.attempt(self.jobs.finish)

    def _changed(self, *_arguments: Any) -> None:
        self._refresher.start(30)

    def _forget(self) -> None:
        for node, tag in self._observed:
            node.RemoveObserver(tag)
        self._observed = []

    def _turn_page(self, current: int) -> None:
        """The tabs are as tall as the page that is open, not as the tallest."""
        for number in range(self.ui.tabs.count):
            policy = qt.QSizePolicy.Preferred if number == current else qt.QSizePolicy.Ignored
            self.ui.tabs.widget(number).setSizePolicy(qt.QSizePolicy.Preferred, policy)


def _coloured(text: str, colour: str) -> str:
    return f'<span style="color:{colour}">{html.escape(text).replace(chr(10), "<br>")}</span>'
