"""All that the module does, with no window."""

from PseudoCTScene.cohort import CohortLogic
from PseudoCTScene.comparison import ComparisonLogic
from PseudoCTScene.dose import DoseLogic
from PseudoCTScene.jobs import Jobs
from PseudoCTScene.patient import PatientLogic
from PseudoCTScene.records import Scene
from PseudoCTScene.regions import RegionLogic
from PseudoCTScene.training import TrainingLogic
from PseudoCTScene.workspace import Workspace


class Logic(Workspace):
    """With no `jobs`, each call does its work at once and returns the result."""

    def __init__(self, scene: Scene, jobs: Jobs | None = None) -> None:
        super().__init__(scene, jobs or Jobs())
        self.patient = PatientLogic(self)
        self.regions = RegionLogic(self, self.patient)
        self.comparison = ComparisonLogic(self)
        self.dose = DoseLogic(self, self.comparison)
        self.cohort = CohortLogic(self, self.patient)
        self.training = TrainingLogic(self, self.cohort, self.comparison, self.dose)
