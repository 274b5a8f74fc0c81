"""Everything that `auto` selects, and its JSON form in `details["choice"]`."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from dgt.kernels.weighted import WeightedKernel
from dgt.learners.auto.decision import Decision
from dgt.learners.auto.kernel_learning import LearnedKernel
from dgt.learners.auto.stacking import Stack

CHOICE_FORMAT = 2  # the released format, which described one SVM, has no "format" key


@dataclass(frozen=True)
class SvmChoice:
    kernel: str
    weight_exponent: float  # on the learned weights: 0 ignores them, 1 uses them as learned
    gamma: float
    C: float
    support_fraction: float  # of the training rows


@dataclass(frozen=True)
class Choice:
    effort: float  # the factor on the sizes of the sample and of the least-squares problem
    kernel: LearnedKernel | None
    ridge: float | None  # None drops the least-squares member
    svm: SvmChoice | None
    stack: Stack
    decision: Decision

    def to_json(self, feature_names: list[str], classes: np.ndarray) -> dict[str, Any]:
        kernels = self.kernel.kernels if self.kernel else ()
        return {
            "format": CHOICE_FORMAT,
            "effort": self.effort,
            "features": feature_names if kernels else [],
            "kernels": {k.name: {"amplitude": k.amplitude, "weights": k.weights.tolist()} for k in kernels},
            "noise": self.kernel and self.kernel.noise,
            "ridge": self.ridge,
            "svm": self.svm and asdict(self.svm),
            "classes": classes.tolist(),
            "slopes": self.stack.slopes.tolist(),
            "class_coefficients": self.stack.class_coefficients.tolist(),
            "threshold": self.decision.threshold,
            "decision_offsets": self.decision.offsets.tolist(),
        }

    @classmethod
    def from_json(
        cls, stored: dict[str, Any] | None, feature_names: list[str], classes: np.ndarray
    ) -> "Choice | None":
        """Return the choice for a refit, or None if `stored` has another format or other classes.

        A feature that the first fit did not have, such as a missing-value indicator, gets the median weight.
        """
        if not stored or stored.get("format") != CHOICE_FORMAT or stored["classes"] != classes.tolist():
            return None
        stored_indices = {name: index for index, name in enumerate(stored["features"])}
        indices = [stored_indices.get(name, -1) for name in feature_names]
        kernels = tuple(
            WeightedKernel(
                name, term["amplitude"], np.append(term["weights"], np.median(term["weights"]))[indices]
            )
            for name, term in stored["kernels"].items()
        )
        return cls(
            stored["effort"],
            LearnedKernel(kernels, stored["noise"]) if kernels else None,
            stored["ridge"],
            stored["svm"] and SvmChoice(**stored["svm"]),
            Stack(np.array(stored["slopes"]), np.array(stored["class_coefficients"])),
            Decision(stored["threshold"], np.array(stored["decision_offsets"])),
        )
