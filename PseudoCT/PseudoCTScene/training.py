"""Training, cross-validating and commissioning on the scene's cohort."""

import json
import zlib
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from PseudoCTLib.core.errors import Flag
from PseudoCTLib.core.progress import Progress
from PseudoCTLib.core.recipe import Recipe
from PseudoCTLib.core.spool import Spool
from PseudoCTLib.core.volume import Volume
from PseudoCTLib.evaluation.cross_validation import cross_validate
from PseudoCTLib.evaluation.scores import Scores
from PseudoCTLib.io.dicom.scanner import Scanner
from PseudoCTLib.io.output import PathLike
from PseudoCTLib.model import Model, train
from PseudoCTLib.report.paper_tables import mae_table
from PseudoCTScene import tables, views
from PseudoCTScene.cases import SceneCase
from PseudoCTScene.cohort import CohortLogic
from PseudoCTScene.comparison import DERIVED, Comparison, ComparisonLogic
from PseudoCTScene.dose import DoseLogic
from PseudoCTScene.i18n import _
from PseudoCTScene.records import Node
from PseudoCTScene.workspace import Workspace, require


class TrainingLogic:
    def __init__(self, workspace: Workspace, cohort: CohortLogic, comparison: ComparisonLogic, dose: DoseLogic) -> None:
        self._workspace, self._cohort, self._comparison, self._dose = workspace, cohort, comparison, dose
        # Held-out pseudo-CTs wait on disk until they are opened. They are not saved with the scene.
        self._held_out: Spool[Comparison] = Spool()
        self._held_out_cases: list[Node] = []

    @property
    def recipe(self) -> Recipe:
        return Recipe.named(**self._workspace.settings.get("recipe", {}))

    def set_recipe(self, **choices: Any) -> None:
        """`name` is "default" or "paper"; the others are fields of `Recipe`, where None is the preset's."""
        choices = self._workspace.settings.get("recipe", {}) | choices
        Recipe.named(**choices)
        self._workspace.settings.put("recipe", choices)

    def missing_for_train(self) -> str:
        return self._cohort.missing_cases() or ("" if self._included() else _("Include a case that lacks no image."))

    def missing_for_validation(self) -> str:
        return self.missing_for_train() or ("" if len(self._included()) > 1 else _("Include at least two cases."))

    def train(self, checkpoints: PathLike | None = None) -> Any:
        """Train, and choose the new model. A network that is stopped resumes from the folder `checkpoints`."""
        require(self.missing_for_train())
        recipe, cohort = self.recipe, self._cohort.library_cohort(self.recipe)
        checkpoint = self._checkpoint(checkpoints)

        def finish(model: Model) -> Model:
            self._add(model)
            self._workspace.jobs.tell(_("Trained the model. Save it to use it in other scenes."), model.flags)
            return model

        return self._workspace.jobs.run(lambda progress: train(cohort, recipe, progress, None, checkpoint), finish)

    def cross_validate(self, checkpoints: PathLike | None = None) -> Any:
        """The paper's Table 1 as a table and a plot. Gives each case's `Scores`, and resumes as `train` does."""
        require(self.missing_for_validation())
        recipe, cohort, folds = (
            self.recipe,
            self._cohort.library_cohort(self.recipe),
            self._workspace.settings.get("folds"),
        )
        nodes, checkpoint = [case.node for case in self._included()], self._checkpoint(checkpoints, folds)

        def work(progress: Progress) -> tuple[Spool[Comparison], dict[str, Scores], list[Flag]]:
            held_out: Spool[Comparison] = Spool()
            scores, flags = {}, cohort.left_out()
            for result in cross_validate(cohort, recipe, folds, progress, None, checkpoint):
                assert result.case.ct is not None
                held_out.append(
                    Comparison(result.prediction.ct, Volume(result.case.ct, result.case.grid), result.scores)
                )
                scores[result.case.label] = result.scores
                flags += result.case.flags
            return held_out, scores, flags

        def finish(results: tuple[Spool[Comparison], dict[str, Scores], list[Flag]]) -> dict[str, Scores]:
            (self._held_out, scores, flags), self._held_out_cases = results, nodes
            table, settings = mae_table(scores), self._workspace.settings
            tables.write_table(settings, "validation", _("Cross-validation MAE (HU)"), table.records())
            plotted = tables.write_table(settings, "validation_cases", _("MAE by case"), table.rows)
            titles = _("Held-out error"), _("Case, in the order of the table"), _("MAE (HU)")
            chart = tables.write_chart(
                settings, "validation_chart", plotted, titles, {"Overall": ((0.0, 0.45, 0.7), False)}
            )
            views.show_chart(self._workspace.scene, chart)
            message = _("Held-out MAE {mae:.1f} HU. Choose a case, and open its pseudo-CT.")
            self._workspace.jobs.tell(message.format(mae=table.summary[0]["Overall"]), flags)
            return scores

        return self._workspace.jobs.run(work, finish)

    def missing_for_held_out(self, case: SceneCase) -> str:
        return "" if case.node in self._held_out_cases else _("Cross-validate, and choose one of its cases.")

    def open_held_out(self, case: SceneCase) -> Any:
        """Show the pseudo-CT that was made without this case over its reference CT."""
        require(self.missing_for_held_out(case))
        comparison = self._held_out[self._held_out_cases.index(case.node)]

        def put(shown: SceneCase) -> Node:
            shown.discard("uncertainty", *DERIVED)
            shown.put("flags", [])
            views.as_ct(node := shown.write_volume("pct", "pCT", comparison.pseudo_ct))
            self._comparison.put(shown, comparison, _("Held out: MAE {mae:.1f} HU, mean error {me:+.1f} HU."))
            return node

        return self._cohort.show(case, put)

    def report(self, folder: PathLike, export: bool = False) -> Any:
        """Write the commissioning report into `folder`, and choose the model that it describes."""
        from PseudoCTLib.workflows.validation import validate  # it needs packages that Slicer does not bundle

        require(self.missing_for_validation())
        settings, cohort = self._workspace.settings, self._cohort.library_cohort(self.recipe)
        scanner = Scanner(**settings.get("scanner", {}))
        work = partial(
            validate, cohort, folder, self.recipe, settings.get("folds"), None, self._dose.plan, export, scanner
        )

        def finish(report: Any) -> Any:
            self._add(report.study.model)
            tables.write_table(settings, "validation", _("Verdict"), report.tables["verdict1"].records(), 2)
            message = _("{verdict} The report is {path}.")
            path = Path(folder, "report.html")
            self._workspace.jobs.tell(
                message.format(verdict=report.verdicts[0].sentence, path=path), report.study.flags
            )
            return report

        return self._workspace.jobs.run(lambda progress: work(progress=progress), finish)

    def _included(self) -> list[SceneCase]:
        return [case for case in self._cohort.cases if self._cohort.is_included(case)]

    def _checkpoint(self, folder: PathLike | None, folds: int | None = None) -> Path | None:
        run = json.dumps([asdict(self.recipe), folds, [(case.label, case.files) for case in self._included()]])
        return Path(folder, f"PseudoCT-{zlib.crc32(run.encode()):08x}.checkpoint") if folder else None

    def _add(self, model: Model) -> None:
        self._workspace.add_model(model, f"{model.recipe.method.capitalize()} {' '.join(model.contrasts)}")
