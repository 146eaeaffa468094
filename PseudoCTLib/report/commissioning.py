"""The commissioning report: one page, and the same numbers as plain values."""

import platform
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy
import SimpleITK as sitk

from PseudoCTLib.core.version import VERSION
from PseudoCTLib.evaluation.assessment import WorstSlice
from PseudoCTLib.evaluation.study import Study
from PseudoCTLib.evaluation.verdict import Verdict
from PseudoCTLib.report import clinic_tables, figures, pictures
from PseudoCTLib.report.model_facts import model_facts
from PseudoCTLib.report.pages import render
from PseudoCTLib.report.paper_tables import paper_tables
from PseudoCTLib.report.table import Table

_VERSIONS = {
    "PseudoCT": VERSION,
    "Python": platform.python_version(),
    "numpy": np.__version__,
    "scipy": scipy.__version__,
    "SimpleITK": sitk.__version__,
}


@dataclass(frozen=True)
class Report:
    """`notice` is shown above the verdict, as for a cohort of phantoms."""

    study: Study
    verdicts: Sequence[Verdict]
    notice: str = ""

    @cached_property
    def tables(self) -> dict[str, Table]:
        study = self.study
        tables = {"cohort": clinic_tables.cohort_table(study), "methods": clinic_tables.methods_table(study)}
        for number, verdict in enumerate(self.verdicts, 1):
            cases = study.of(verdict.name)
            tables[f"verdict{number}"] = clinic_tables.verdict_table(verdict)
            tables[f"quality{number}"] = clinic_tables.quality_table(verdict.name, cases)
            tables[f"dose{number}"] = clinic_tables.dose_table(
                f"Dose: {verdict.name}", {k: a.dose for k, a in cases.items()}
            )
            tables[f"intervals{number}"] = clinic_tables.interval_table(study, verdict)
        planned = {case.label: case.planned_dose for case in study.cases}
        tables["planned_dose"] = clinic_tables.dose_table("Dose from the planning system", planned)
        tables["degree_sweep"] = clinic_tables.sweep_table("Degree", study.bins.by_degree)
        tables["bins_sweep"] = clinic_tables.sweep_table("Bins", study.bins.by_bins)
        return {key: table for key, table in (tables | paper_tables(study)).items() if table.rows}

    def html(self) -> str:
        study, contrasts = self.study, self.study.model.contrasts
        return render(
            "report.html",
            report=self,
            tables=self.tables,
            facts=model_facts(study.model) | {"Software": ", ".join(f"{k} {v}" for k, v in _VERSIONS.items())},
            not_tested=clinic_tables.not_tested(study),
            sweeps=figures.sweeps(study.bins),
            polynomials=figures.polynomials(study.bins, contrasts),
            panels=[(case, _panel(case.worst, contrasts)) for case in study.cases],
            window=pictures.CT_WINDOW_HU,
            difference_hu=pictures.DIFFERENCE_HU,
        )

    def values(self) -> dict[str, Any]:
        """For JSON: every table of the page, and all that was measured on each case."""
        study, model = self.study, self.study.model
        return {
            "notice": self.notice,
            "verdict": self.verdicts[0].result,
            "verdicts": {verdict.name: verdict.result for verdict in self.verdicts},
            **{name: model.scores[name] for name in ("mae", "me", "rms")},
            "model": {"hash": model.hash, "contrasts": list(model.contrasts), "recipe": asdict(model.recipe)},
            "plan": asdict(study.plan),
            "versions": _VERSIONS,
            "flags": [asdict(flag) for flag in study.flags],
            "not_tested": clinic_tables.not_tested(study),
            "tables": {key: {"title": table.title, "rows": table.records()} for key, table in self.tables.items()},
            "cases": {case.label: {name: asdict(a) for name, a in case.assessments.items()} for case in study.cases},
        }

    def cells(self) -> Iterator[Mapping[str, Any]]:
        """For CSV: a row for each cell of each table."""
        for key, table in self.tables.items():
            for record in table.records():
                (_, heading), *cells = record.items()
                yield from (
                    {"table": key, "row": heading, "column": c, "value": v} for c, v in cells if v not in (None, "")
                )


def _panel(worst: WorstSlice, contrasts: Sequence[str]) -> list[pictures.Picture]:
    planes = [
        *((name, pictures.grey(mr)) for name, mr in zip(contrasts, worst.mr, strict=True)),
        ("rCT", pictures.grey(worst.reference_ct, pictures.CT_WINDOW_HU)),
        ("pCT", pictures.grey(worst.pseudo_ct, pictures.CT_WINDOW_HU)),
        ("pCT less rCT", pictures.difference(worst.pseudo_ct - worst.reference_ct)),
        ("Regions", pictures.with_regions(worst.mr[0], worst.regions, worst.excluded)),
        (f"rCT over {contrasts[0]}", pictures.magenta_on_green(worst.reference_ct, pictures.grey(worst.mr[0])[..., 0])),
    ]
    return [pictures.picture(caption, rgb, worst.pixel_mm) for caption, rgb in planes]
