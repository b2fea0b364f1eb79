"""The report on the live experiments, as gauges."""

from hybridcf.placements.figures import Report, VariantFigures
from worker.monitoring import metrics

_SIGNS = {"better": 1, "too_early": 0, "worse": -1}
_GAUGES = (
    metrics.VARIANT_USERS,
    metrics.VARIANT_LISTS,
    metrics.VARIANT_EVENTS,
    metrics.VARIANT_VALUE,
    metrics.VARIANT_RATE,
    metrics.VARIANT_VERDICT,
)


def set_variant_gauges(report: Report) -> None:
    for gauge in _GAUGES:
        gauge.clear()
    for placement, variants in report.items():
        for variant, figures in variants.items():
            _set_gauges(figures, placement, variant)


def _set_gauges(figures: VariantFigures, *labels: str) -> None:
    metrics.VARIANT_USERS.labels(*labels).set(figures.users)
    metrics.VARIANT_LISTS.labels(*labels).set(figures.lists)
    metrics.VARIANT_VALUE.labels(*labels).set(figures.value)
    for event, count in figures.events.items():
        metrics.VARIANT_EVENTS.labels(*labels, event).set(count)
    for name, rate in figures.rates.items():
        for bound, number in (("value", rate.value), ("low", rate.low), ("high", rate.high)):
            if number is not None:
                metrics.VARIANT_RATE.labels(*labels, name, bound).set(number)
        if rate.verdict in _SIGNS:
            metrics.VARIANT_VERDICT.labels(*labels, name).set(_SIGNS[rate.verdict])
