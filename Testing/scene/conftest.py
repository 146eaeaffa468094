"""Real MRML scenes from slicer-core, with no application."""

import pytest
import slicer

from PseudoCTScene import geometry, segments
from PseudoCTScene.logic import Logic

LOGICS = {
    "Colors": "vtkSlicerColorLogic",
    "SubjectHierarchy": "vtkSlicerSubjectHierarchyModuleLogic",
    "Volumes": "vtkSlicerVolumesLogic",
    "Segmentations": "vtkSlicerSegmentationsModuleLogic",
    "Transforms": "vtkSlicerTransformLogic",
    "Tables": "vtkSlicerTablesLogic",
    "Plots": "vtkSlicerPlotsLogic",
    "Markups": "vtkSlicerMarkupsLogic",
}


@pytest.fixture
def new_scene(tmp_path):
    alive = []

    def make():
        scene, application = slicer.vtkMRMLScene(), slicer.vtkSlicerApplicationLogic()
        cache, transfers = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
        cache.SetRemoteCacheDirectory(str(tmp_path / "cache"))
        transfers.SetCacheManager(cache)
        scene.SetCacheManager(cache)
        scene.SetDataIOManager(transfers)
        application.SetMRMLScene(scene)
        alive.extend([scene, application])
        for name, kind in LOGICS.items():
            alive.append(logic := getattr(slicer, kind)())
            logic.SetMRMLApplicationLogic(application)
            application.SetModuleLogic(name, logic)
            logic.SetMRMLScene(scene)
        scene.AddNode(composite := slicer.vtkMRMLSliceCompositeNode())
        composite.SetLayoutName("Red")
        return scene

    return make


@pytest.fixture
def scene(new_scene):
    return new_scene()


@pytest.fixture
def add_volume(scene):
    def add(volume, name="volume", parent=None):
        return geometry.write_volume(scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", name), volume, parent)

    return add


@pytest.fixture
def logic(scene, model):
    logic = Logic(scene)
    logic.add_model(model, "model")
    return logic


@pytest.fixture
def patient(logic, patients, add_volume):
    """The phantom that the model has not seen, chosen in the scene with its CT, and its bone drawn."""
    new = patients[-1]
    case = logic.patient.select(add_volume(new.mr[0], "T1"), add_volume(new.mr[1], "T2"), ct=add_volume(new.ct, "CT"))
    segmentation = case.own_segmentation()
    segments.add_segment(segmentation, "bone", new.bone)
    return case
