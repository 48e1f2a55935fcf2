"""What it takes for runs to meet the error targets."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from wsn_agents.arrays import Bools, Floats, Ints
from wsn_agents.studies.planning.pilot import Trial

CONFIDENCE = 0.9
# An RMSE leaves out the readings that the sink has no estimate for, so few may be left out.
MAX_UNANSWERED = 0.01
OUTLYING = 5.0  # times the median node's RMSE


@dataclass(frozen=True)
class Goal:
    types: Ints  # those with a target, as columns of the pilot
    targets: Floats
    nodes: Bools  # those whose errors count

    def total(self, cells: Floats) -> Floats:
        """Sum a (block, node, type) array to one figure for each target."""
        return cells[:, self.nodes][..., self.types].sum(axis=(0, 1))

    def rmse(self, trial: Trial) -> Floats:
        return np.sqrt(self.total(trial.squares) / np.maximum(self.total(trial.answered), 1))

    def unanswered(self, trial: Trial) -> float:
        """The largest share of a type's readings for which the sink has no estimate."""
        known = self.total(trial.known)
        return float(np.max((known - self.total(trial.rebuilt)) / np.maximum(known, 1)))

    def is_sound(self, trial: Trial) -> bool:
        return self.unanswered(trial) <= MAX_UNANSWERED and all(trial.summary["solvers_converged"].values())

    def bound(self, trials: Sequence[Trial]) -> Floats:
        """The RMSE that one more seed stays under: mean + t sd sqrt(1 + 1/n), and at least the worst seen."""
        errors, n = np.array([self.rmse(trial) for trial in trials]), len(trials)
        if n == 1:
            return errors[0]
        reach = stdtrit(n - 1, CONFIDENCE) * np.sqrt(1 + 1 / n) * errors.std(axis=0, ddof=1)
        return np.maximum(errors.mean(axis=0) + reach, errors.max(axis=0))

    def excess(self, *trials: Trial) -> float:
        """The worst ratio of error to target. The goal is met at 1 or less."""
        return float(np.max(self.bound(trials) / self.targets)) if all(map(self.is_sound, trials)) else np.inf

    def outliers(self, trials: Sequence[Trial]) -> Bools:
        """The nodes whose errors are outlying, where together they cause most of a type's.

        Every trial has the same weight, since a rare fault stands out most where samples are dense.
        """
        shares = []
        for trial in trials:
            mean_square = trial.squares.sum(axis=0) / np.maximum(trial.answered.sum(axis=0), 1)
            typical = _median_by_type(mean_square)
            shares.append(mean_square / np.where(typical > 0, typical, 1))
        share = np.mean(shares, axis=0)[:, self.types]
        far = outlying(share, np.ones_like(share))
        return np.any(far & ((share * far).sum(axis=0) > share.sum(axis=0) / 2), axis=1)


def outlying(squares: Floats, answered: Floats) -> Bools:
    """Where the RMSE is far above the median of those of its type, which is the last axis."""
    mean_square = squares / np.maximum(answered, 1)
    return mean_square > OUTLYING**2 * _median_by_type(mean_square)


def _median_by_type(errors: Floats) -> Floats:
    """Series that are constant or absent have no error, and are left out."""
    return np.array([np.median(own[own > 0]) if own.any() else 0 for own in np.moveaxis(errors, -1, 0)])
