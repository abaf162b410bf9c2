"""Predictions as text and as JSON."""

from typing import Any

from ..analysis.prediction import Prediction
from ..analysis.setups import Setup
from ..records.work import title_of
from .terminal import print_table
from .text import duration, figure

_FEW_SHARED = 10  # With fewer shared measurements than this, the cross-validated error is itself rough.


def to_json(prediction: Prediction, proxy: Setup, target: Setup) -> list[dict[str, Any]]:
    return [
        {
            "workload": each.proxy.record.cell.workload,
            "pass": each.proxy.name,
            "predicted_s": each.predicted_s,
            "low_s": each.low_s,
            "high_s": each.high_s,
            "batch_size": each.proxy.record.cell.batch_size,
            "sequence_length": each.proxy.record.cell.sequence_length,
            "dtype": each.proxy.record.dtype,
            "workload_id": each.proxy.record.cell.workload_id,
            "proxy_id": each.proxy.record.id,
            "proxy_s": each.proxy.seconds,
            "warnings": list(each.warnings),
            "shared": len(prediction.shared),
            "cv_error": prediction.error,
            "checked": not (proxy.is_unchecked or target.is_unchecked),
        }
        for each in prediction.estimates
    ]


def print_estimates(prediction: Prediction) -> None:
    rows = [
        [
            title_of(each.proxy.record),
            each.proxy.name,
            duration(each.proxy.seconds),
            duration(each.predicted_s),
            f"{duration(each.low_s)} to {duration(each.high_s)}",
            _first_of(each.warnings),
        ]
        for each in prediction.estimates
    ]
    if rows:
        heads = ["workload", "pass", "proxy", "estimate", "90% interval", ""]
        print_table(heads, rows, heads[2:5])
        print()


def _first_of(warnings: tuple[str, ...]) -> str:
    return "".join(warnings[:1]) + (f" (and {len(warnings) - 1} more)" if len(warnings) > 1 else "")


def about(prediction: Prediction, proxy: Setup, target: Setup) -> list[str]:
    """Returns the lines that say how far the estimates can be trusted."""
    ratios = [theirs.seconds / ours.seconds for ours, theirs in prediction.shared]
    lines = [
        f"From {proxy.label} to {target.label}: {len(ratios)} shared measurements.",
        f"The target takes {figure(min(ratios))} to {figure(max(ratios))} times as long, "
        f"with a median of {figure(prediction.ratio)}.",
        f"Cross-validated median error: {prediction.error:.1%}. "
        f"One overall ratio would give {prediction.ratio_error:.1%}.",
    ]
    if len(ratios) < _FEW_SHARED:
        lines.append(f"With fewer than {_FEW_SHARED} shared measurements, that error is itself rough.")
    if unchecked := [each.label for each in (proxy, target) if each.is_unchecked]:
        lines.append(f"It rests on unchecked times: those of {' and '.join(unchecked)}.")
    if outside := sum(bool(each.warnings) for each in prediction.estimates):
        lines.append(
            f"warning: {outside} of {len(prediction.estimates)} estimates are outside the range seen."
        )
    if prediction.estimates:
        return [*lines, "These are estimates, not measurements, and none is stored."]
    return [*lines, "There is nothing to estimate: the target has every workload that the proxy has."]
