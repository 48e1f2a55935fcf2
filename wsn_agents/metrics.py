"""Scores of an estimate against the truth. NaN marks a cell that is not known."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wsn_agents.arrays import Floats
from wsn_agents.errors import InputError

SNR_LIMIT_DB = 240.0  # a relative error of 10⁻¹², which is rounding: an exact reconstruction scores this
INFORMATION_BINS = 10


def snr_db(truth: Floats, estimate: Floats) -> Floats:
    """20 log₁₀(|x| / |x − x̂|) for each series, over the cells whose truth is known. Time comes first.

    NaN where that is undefined: the truth is all unknown or all zero, or the estimate has a gap in
    a known cell, so that leaving out hard cells cannot raise a score.
    """
    _require_same_shape(truth, estimate)
    known = ~np.isnan(truth)
    signal = np.linalg.norm(np.where(known, truth, 0), axis=0)
    error = np.linalg.norm(np.where(known, truth - estimate, 0), axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = 20 * np.log10(signal / error)
    return np.where(signal > 0, np.clip(ratio, -SNR_LIMIT_DB, SNR_LIMIT_DB), np.nan)


def score(truth: Floats, estimate: Floats, types: Sequence[str]) -> dict[str, Any]:
    """Summarise (time, node, type) arrays for JSON. A figure with nothing to average is None.

    SNRs are means over series. A series that is exact, such as a stuck sensor's, has no finite SNR
    and would swamp the mean, so it is counted in `exact_series` and averaged only if all are exact.
    `unscored_series` counts those with no SNR at all. RMSE pools the cells known in both arrays.
    """
    if truth.shape[2:] != (len(types),):
        raise InputError(f"The truth has shape {truth.shape}. Give (time, node, {len(types)} types).")
    snr = snr_db(truth, estimate)
    return {
        "snr_db": _mean_snr(snr),
        "snr_db_by_type": {name: _mean_snr(snr[:, k]) for k, name in enumerate(types)},
        "rmse_by_type": {name: _rms(truth[..., k] - estimate[..., k]) for k, name in enumerate(types)},
        "unscored_series": int(np.isnan(snr).sum()),
        "exact_series": int((snr == SNR_LIMIT_DB).sum()),
    }


def field_errors(truth: Floats, estimate: Floats) -> dict[str, float]:
    """D₁ = |E|, D_I = |I ∘ E| and D = D₁ D_I, in Frobenius norms over the cells known in both arrays.

    E is the error, and I = −ln p is the self-information of the true value, where p is the share of
    true values in its bin, out of ten. So D_I stresses rare values, such as hot spots.
    With no cell to compare, all three are NaN.
    """
    _require_same_shape(truth, estimate)
    known = ~np.isnan(truth)
    values, error = truth[known], (estimate - truth)[known]
    compared = ~np.isnan(error)
    if not compared.any():
        return dict.fromkeys(("d1", "di", "d"), np.nan)
    bins = np.digitize(values, np.linspace(values.min(), values.max(), INFORMATION_BINS + 1)[1:-1])
    information = -np.log(np.bincount(bins)[bins] / values.size)
    d1 = float(np.linalg.norm(error[compared]))
    di = float(np.linalg.norm((information * error)[compared]))
    return {"d1": d1, "di": di, "d": d1 * di}


def _mean_snr(snr: Floats) -> float | None:
    inexact = snr[snr < SNR_LIMIT_DB]
    if inexact.size:
        return float(inexact.mean())
    return None if np.isnan(snr).all() else SNR_LIMIT_DB


def _rms(error: Floats) -> float | None:
    finite = error[np.isfinite(error)]
    return float(np.sqrt(np.mean(finite**2))) if finite.size else None


def _require_same_shape(truth: Floats, estimate: Floats) -> None:
    if truth.shape != estimate.shape:
        raise InputError(f"The truth has shape {truth.shape} and the estimate {estimate.shape}. Align them.")
