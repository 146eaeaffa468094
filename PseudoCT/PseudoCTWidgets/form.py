"""One .ui file, with its controls tied to the logic."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import qt
import slicer

from PseudoCTScene.logic import Logic

Attempt = Callable[[Callable[[], Any]], None]


class Form:
    """`attempt` runs a user's action, and shows any refusal."""

    def __init__(self, name: str, logic: Logic, attempt: Attempt) -> None:
        self.widget = slicer.util.loadUI(str(Path(__file__).parents[1] / "Resources" / "UI" / f"{name}.ui"))
        self.ui = slicer.util.childWidgetVariables(self.widget)
        self.logic, self._attempt = logic, attempt
        self._buttons: list[tuple[Any, str, Callable[[], str], Any]] = []
        self._refreshing = self._closed = False
        self.widget.setMRMLScene(logic.scene)

    def on(self, control: Any, signal: str, action: Callable[..., Any]) -> None:
        """Connect a signal for the user's changes only, not those that `refresh` or the scene make."""

        def slot(*arguments: Any) -> None:
            if not (self._refreshing or self._closed or self.logic.scene.IsBatchProcessing()):
                self._attempt(lambda: action(*arguments))

        control.connect(signal, slot)

    def button(
        self, control: Any, action: Callable[[], Any], missing: Callable[[], str] = str, hint: Any = None
    ) -> None:
        """While something is `missing` the button is disabled, and its tooltip and the label `hint` say what."""
        self.on(control, "clicked()", lambda *_: action())
        self._buttons.append((control, control.toolTip, missing, hint))

    def refresh(self, busy: str) -> None:
        self._refreshing = True
        try:
            for control, tooltip, missing, hint in self._buttons:
                lacking = missing()
                control.enabled, control.toolTip = not (lacking or busy), lacking or busy or tooltip
                if hint:
                    hint.text, hint.visible = lacking, bool(lacking)
            self.show_state()
        finally:
            self._refreshing = False

    def show_state(self) -> None:
        raise NotImplementedError

    def close(self) -> None:
        """A reload only hides the old controls, which would go on following the scene, and changing it."""
        self._closed = True
        self.widget.setMRMLScene(None)


def choose(combo: Any, items: dict[Any, str], current: Any) -> None:
    """Fill a combo box with texts by key."""
    if [(combo.itemData(n), combo.itemText(n)) for n in range(combo.count)] != list(items.items()):
        combo.clear()
        for key, text in items.items():
            combo.addItem(text, key)
    combo.currentIndex = combo.findData(current)


def show_text(edit: Any, text: str) -> None:
    """Unless the user is typing in it."""
    if not edit.hasFocus():
        edit.text = text


def show_table(view: Any, node: Any) -> None:
    """As tall as its rows, up to a dozen, and hidden with none."""
    view.setMRMLTableNode(node)
    view.visible = node is not None
    if node is not None:
        view.verticalHeader().visible = False
        view.setFirstRowLocked(True)
        view.resizeColumnsToContents()
        view.resizeRowsToContents()
        rows = min(node.GetNumberOfRows(), 12) * view.rowHeight(0)
        view.setFixedHeight(
            view.horizontalHeader().sizeHint.height() + rows + view.horizontalScrollBar().sizeHint.height() + 4
        )


def ask_path(title: str, kind: str, name_filter: str = "", suffix: str = "") -> str:
    """A path to "open" or "save", or a "folder"; "" if the user cancels."""
    dialog = qt.QFileDialog(slicer.util.mainWindow(), title, "", name_filter)
    dialog.setFileMode({"open": dialog.ExistingFile, "save": dialog.AnyFile, "folder": dialog.Directory}[kind])
    dialog.setAcceptMode(dialog.AcceptSave if kind == "save" else dialog.AcceptOpen)
    dialog.setDefaultSuffix(suffix)
    path = dialog.selectedFiles()[0] if dialog.exec() else ""
    dialog.deleteLater()
    return path
