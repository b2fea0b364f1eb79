"""`hybridcf report`."""

from typing import TYPE_CHECKING, Annotated

import typer

from hybridcf.errors import HybridcfError
from hybridcf.placements.figures import RATES, VERDICTS, Estimate, Rate, VariantFigures, by_placement
from worker.cli.display import printable, table, when
from worker.cli.frame import command
from worker.cli.tune import REDIS_SETTINGS, AsJson, print_json
from worker.settings import Settings

if TYPE_CHECKING:
    from worker.store import Store
    from worker.store.placements import StoredReport

_PATIENCE_S = 600.0
_METHOD = "In brackets are 95% intervals by user. They allow for looking every day, and for stopping when you like."


@command("report", REDIS_SETTINGS)
def report(
    settings: Settings,
    version: Annotated[
        int | None, typer.Option(help="Show the experiments of this earlier version of the placements.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show what each variant of each placement has earned, and whether it is too early to tell them apart."""
    from worker.tuning.commands import with_store

    figures = by_placement(with_store(settings, _fresh_report).experiments, version)
    if version is not None and not figures:
        raise HybridcfError(f"No experiment of version {version} is kept. See `hybridcf placements history`.")
    if as_json:
        print_json(figures)
    elif figures:
        print(*(_described(name, variants) for name, variants in figures.items()), _METHOD, sep="\n\n")
    else:
        print("There are no placements. Add some with `hybridcf placements apply FILE`.")


async def _fresh_report(store: "Store") -> "StoredReport":
    from worker.runtime.waiting import holds_within
    from worker.store.journal import LEASE_S
    from worker.store.placements import PLACEMENTS_FORMAT, order_report, read_report, report_orders
    from worker.tuning.commands import require_worker

    if store.format >= PLACEMENTS_FORMAT:  # An older leader would never serve the order, and there is nothing to tell.
        order = await order_report(store)

        async def is_served() -> bool:
            await require_worker(store, LEASE_S)
            _, served = await report_orders(store)
            return served >= order

        if not await holds_within(_PATIENCE_S, is_served):
            raise HybridcfError("The workers did not finish the report. Check their logs.")
    return await read_report(store)


def _described(placement: str, variants: dict[str, VariantFigures]) -> str:
    columns = list(variants.values())
    events = dict.fromkeys(name for each in columns for name in each.events)
    rows = [
        ["", *variants],
        ["Share", *(f"{100 * each.share:g}%" for each in columns)],
        ["Users", *(f"{each.users:,}" for each in columns)],
        ["Lists", *(f"{each.lists:,}" for each in columns)],
        *([f"Events: {name}", *(f"{each.events.get(name, 0):,}" for each in columns)] for name in events),
        ["Value", *(f"{each.value:,.2f}" for each in columns)],
        *([kind.words, *(_cell(each.rates[name], kind.is_share) for each in columns)] for name, kind in RATES.items()),
    ]
    started, ended = columns[0].started, columns[0].ended
    heading = f"{printable(placement)}, from {when(started)}" + (f" to {when(ended)}" if ended else "")
    baseline = next(name for name, each in variants.items() if each.verdict == "baseline")
    verdicts = [_verdict(name, baseline, each) for name, each in variants.items() if name != baseline]
    return "\n".join([heading, table(rows), *verdicts])


def _verdict(name: str, baseline: str, figures: VariantFigures) -> str:
    decided = {rate: own for rate, own in figures.rates.items() if own.verdict != "too_early"}
    return "\n".join(
        [f"{name} against {baseline}: {VERDICTS[figures.verdict]}.", *map(_difference, decided, decided.values())]
    )


def _difference(name: str, rate: Rate) -> str:
    assert rate.difference is not None
    return f"  {RATES[name].words}: {_cell(rate.difference, RATES[name].is_share, sign='+', percent=' points')}"


def _cell(estimate: Estimate, is_share: bool, sign: str = "", percent: str = "%") -> str:
    def spelt(number: float) -> str:
        return f"{100 * number:{sign}.1f}" if is_share else f"{number:{sign},.2f}"

    if estimate.value is None:
        return "-"
    value = spelt(estimate.value) + (percent if is_share else "")
    if estimate.low is None or estimate.high is None:
        return value
    return f"{value} ({spelt(estimate.low)} to {spelt(estimate.high)})"
