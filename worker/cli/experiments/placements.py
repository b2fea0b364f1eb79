"""`hybridcf placements`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hybridcf.errors import HybridcfError, RequestError
from worker.cli.connection import connect
from worker.cli.display import printable, table, when
from worker.cli.frame import STORE_SETTINGS, app, command
from worker.cli.tune import REDIS_SETTINGS, AsJson, print_json
from worker.settings import Settings

if TYPE_CHECKING:
    from hybridcf.placements.definitions import PlacementsFile
    from worker.store import Store
    from worker.store.placements import Version

# These name attributes or events, which only the workers know.
_OPTIONS_WITH_NAMES = ("filter", "boost", "at_most", "goal")

placements = typer.Typer(
    rich_markup_mode=None, no_args_is_help=True, help="Store lists' options by name, and split users among variants."
)
app.add_typer(placements, name="placements")


@command("apply", STORE_SETTINGS, parent=placements)
def apply(
    settings: Settings,
    file: Annotated[Path, typer.Argument(help="A TOML file with all placements.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only check the file.")] = False,
) -> None:
    """Replace all placements by a file's, and wait until every worker uses them."""
    from hybridcf.placements.definitions import PlacementsFile

    checked = PlacementsFile.read(file)
    _try_on_workers(settings, checked)
    print(f"{file} is sound. Nothing was changed." if dry_run else make_live(settings, checked))


@command("show", REDIS_SETTINGS, parent=placements)
def show(
    settings: Settings, version: Annotated[int | None, typer.Option(help="Default: the live one.")] = None
) -> None:
    """Print the file that was applied."""
    lines = _chosen(_versions(settings), version).text.expandtabs(4).removesuffix("\n").split("\n")
    print("\n".join(map(printable, lines)))


@command("history", REDIS_SETTINGS, parent=placements)
def history(settings: Settings, as_json: AsJson = False) -> None:
    """List the versions that were applied, newest first, with the placements that each one changed."""
    kept = _versions(settings)
    if as_json:
        return print_json(kept)
    rows = [
        [str(each.version), when(each.time), _changes(each, before)]
        for each, before in zip(kept, [*kept[1:], None], strict=False)
    ]
    print(table([["Version", "Applied", "Changes"], *rows]))


@command("rollback", REDIS_SETTINGS, parent=placements)
def rollback(
    settings: Settings, to: Annotated[int | None, typer.Option(help="A version. Default: the previous.")] = None
) -> None:
    """Apply an earlier version again, as a new one."""
    from hybridcf.placements.definitions import PlacementsFile

    kept = _versions(settings)
    live = _chosen(kept, None)
    # A second roll-back goes further back, and not to the version that the first one replaced.
    old = _chosen(kept, (live.restores or live.version) - 1 if to is None else to)
    file = PlacementsFile.of_text(f"version {old.version}", old.text)
    print(make_live(settings, file, old.restores or old.version))


def make_live(settings: Settings, file: "PlacementsFile", restores: int | None = None) -> str:
    """Returns a sentence for the user, once every worker uses the file."""
    from worker.store.placements import replace_placements
    from worker.tuning.commands import wait_until_live, with_store

    async def replace(store: "Store") -> "Version":
        new = await replace_placements(store, file, restores)
        await wait_until_live(store)
        return new

    return f"Version {with_store(settings, replace).version} is live: {', '.join(file.placements) or 'no placements'}."


def _try_on_workers(settings: Settings, file: "PlacementsFile") -> None:
    """Refuse a misspelt attribute or event, which would turn every list of its placement into an error."""
    from worker.tuning.commands import with_store

    doubtful = [(keys, value) for keys, value in file.stored_options() if keys[-1] in _OPTIONS_WITH_NAMES]
    if not doubtful or not with_store(settings, lambda store: store.census()).applied:
        return
    with connect(settings) as client:
        status = client.status()
        has_catalogue = status.n_items > status.n_uncatalogued
        for keys, value in doubtful:
            try:
                if has_catalogue or keys[-1] == "goal":
                    client.ask({"history": [], "n": 1, keys[-1]: value})
            except RequestError as error:
                raise (file.toml.error(keys, error.message) if error.code == "invalid" else error) from None


def _versions(settings: Settings) -> list["Version"]:
    from worker.store.placements import versions
    from worker.tuning.commands import with_store

    return with_store(settings, versions)


def _chosen(kept: list["Version"], version: int | None) -> "Version":
    if not kept:
        raise HybridcfError("There are no placements yet. Add some with `hybridcf placements apply FILE`.")
    for each in kept:
        if version in (None, each.version):
            return each
    raise HybridcfError(f"There is no version {version}. Versions {kept[-1].version} to {kept[0].version} are kept.")


def _changes(version: "Version", before: "Version | None") -> str:
    import tomllib

    new, old = tomllib.loads(version.text), tomllib.loads(before.text if before else "")
    changes = [f"back to version {version.restores}"] if version.restores else []
    for name in old | new:
        if old.get(name) != new.get(name):
            changes.append(f"{name} {'added' if name not in old else 'changed' if name in new else 'removed'}")
    return ", ".join(changes) or "only comments or layout"
