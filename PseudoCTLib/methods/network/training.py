"""A training run: learn without some patients, calibrate on them, then learn from all."""

import hashlib
import math
import time
from collections.abc import Collection, Sequence
from dataclasses import astuple
from typing import TYPE_CHECKING

import numpy as np

from PseudoCTLib.core.checkpoints import Checkpoints
from PseudoCTLib.core.errors import Cancelled, PseudoCTError, require
from PseudoCTLib.core.progress import Progress
from PseudoCTLib.core.recipe import Recipe
from PseudoCTLib.core.spool import Spool
from PseudoCTLib.core.version import VERSION
from PseudoCTLib.methods.network.calibration import Calibration
from PseudoCTLib.methods.network.examples import Example, Reduced, Target, hold_out, working_spacing
from PseudoCTLib.methods.network.graph import write_graph
from PseudoCTLib.methods.network.inference import Runner, require_runtime
from PseudoCTLib.methods.network.state_file import StateFile
from PseudoCTLib.methods.seam import Parameters

if TYPE_CHECKING:
    from PseudoCTLib.methods.network.learner import Learner

# Shares of the run after which it is validated. At the last, the held-out patients join the others.
_VALIDATIONS = (0.05, 0.2, 0.4, 0.6)
# When the weights have all but stopped changing, the calibration is settled on all patients.
_CHECKS = (*_VALIDATIONS, 0.98)
_SLICES_IN_CHECK = 144
_VOXELS_IN_CHECK = 200_000
_SAVE_EVERY_S = 30.0


class NetworkTrainer:
    def __init__(self, recipe: Recipe, contrasts: int, checkpoints: Checkpoints) -> None:
        require("torch", "Training a network", "network")
        require_runtime()
        self._recipe, self._contrasts, self._checkpoints = recipe, contrasts, checkpoints
        self._spool: Spool[np.ndarray] = Spool()
        self._examples: list[Example] = []

    def add(self, reduced: Reduced) -> None:
        self._examples.append(Example.store(reduced, self._spool))

    def fit(self, progress: Progress, without: Collection[int] = ()) -> Parameters:
        from PseudoCTLib.methods.network.learner import Learner, workers  # it imports PyTorch

        examples = [example for number, example in enumerate(self._examples) if number not in without]
        identity = repr((VERSION, self._recipe, [example.digest for example in examples]))
        checkpoint = StateFile(self._checkpoints.claim(without), hashlib.sha256(identity.encode()).hexdigest())
        with workers() as pool:
            run = _Run(self._recipe, examples, Learner(self._contrasts, self._recipe.seed, pool))
            run.restore(checkpoint.load(run.state()))
            saved = -math.inf
            try:
                while not run.finished:
                    if time.monotonic() - saved > _SAVE_EVERY_S:
                        checkpoint.save(run.state())
                        saved = time.monotonic()
                    progress.report(min(run.done, 1), run.message())
                    run.advance(progress.quiet())
                progress.report(1, run.message())
            except Cancelled:
                checkpoint.save(run.state())
                raise
        checkpoint.save(run.state())
        return run.parameters()


class _Run:
    def __init__(self, recipe: Recipe, examples: Sequence[Example], learner: "Learner") -> None:
        self._recipe, self._examples, self._learner = recipe, examples, learner
        self._first, self._held_out = hold_out(examples)
        self._trained_mm = working_spacing(examples)
        self._steps = self._checks = 0
        self._seconds = self._training_mae = self._validation_mae = 0.0
        self._calibration = Calibration()

    @property
    def done(self) -> float:
        return self._steps / self._recipe.steps if self._recipe.steps else self._seconds / (60 * self._recipe.minutes)

    @property
    def finished(self) -> bool:
        return self.done >= 1 and self._checks == len(_CHECKS)

    def advance(self, progress: Progress) -> None:
        """One check if one is due, or else one step."""
        start = time.monotonic()
        due = sum(self.done >= share for share in _CHECKS)
        if (validations := min(due, len(_VALIDATIONS))) > self._checks:
            outputs, hu, bone = self._sample(self._held_out, progress)
            self._calibration = Calibration.fit(outputs, hu, bone)
            self._validation_mae = float(np.abs(self._calibration.hu(outputs) - hu).mean())
            self._checks = validations
        elif due > self._checks:
            self._calibration = self._calibration.settled(*self._sample(self._examples, progress), len(self._examples))
            self._checks = due
        else:
            # The late-comers are drawn twice as often, to catch up.
            examples = [*self._examples, *self._held_out] if self._checks >= len(_VALIDATIONS) else self._first
            error = self._learner.learn(examples, self._trained_mm, self._steps, self.done)
            if not math.isfinite(error):
                raise PseudoCTError("Training has diverged. Check the cases, or try another seed.")
            self._steps += 1
            self._training_mae += (error - self._training_mae) / min(self._steps, 100)
        self._seconds += time.monotonic() - start

    def message(self) -> str:
        parts = [f"Training: step {self._steps}"]
        if self._steps:
            parts.append(f"error on patches {self._training_mae:.0f} HU")
        if self._checks:
            when = _VALIDATIONS[: self._checks][-1]
            parts.append(f"validation error {self._validation_mae:.1f} HU (at {when:.0%})")
        return ", ".join(parts)

    def _sample(self, examples: Sequence[Example], progress: Progress) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The network's outputs, the true HU and the true bone, in as many voxels of each patient."""
        runner = Runner(write_graph(self._learner.weights()), self._trained_mm)
        voxels = []
        for example in examples:
            every = math.ceil(len(example.slices) / min(max(_SLICES_IN_CHECK / len(examples), 4), 16))
            slices = example.slices[every // 2 :: every].tolist()
            outputs = runner.run(example.mr, example.shape, example.sampling, slices, progress)
            targets = np.stack([example.targets(k) for k in slices], axis=1)
            included = np.flatnonzero(targets[Target.INCLUDED])
            chosen = np.random.default_rng(0).choice(included, _VOXELS_IN_CHECK // len(examples))
            voxels.append([array.reshape(len(array), -1)[:, chosen] for array in (outputs, targets)])
        outputs, targets = (np.concatenate(part, axis=1, dtype=np.float32) for part in zip(*voxels, strict=True))
        return outputs, targets[Target.HU], targets[Target.BONE] > 0

    def parameters(self) -> Parameters:
        return {
            "onnx": write_graph(self._learner.weights()),
            "spacing_mm": self._trained_mm,
            "calibration": np.array(astuple(self._calibration)),
            "steps": np.array([self._steps]),
            "validation_mae": np.array([self._validation_mae]),
        }

    def state(self) -> Parameters:
        return {
            **self._learner.state(),
            "counts": np.array([self._steps, self._checks]),
            "measures": np.array([self._seconds, self._training_mae, self._validation_mae]),
            "calibration": np.array(astuple(self._calibration)),
        }

    def restore(self, state: Parameters) -> None:
        self._learner.restore(state)
        self._steps, self._checks = state["counts"].tolist()
        self._seconds, self._training_mae, self._validation_mae = state["measures"].tolist()
        self._calibration = Calibration(*state["calibration"].tolist())
