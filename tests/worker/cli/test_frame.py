import dataclasses
import re
import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

from tests.commands import ROOT, error_of, output_of
from worker.cli import frame, load_commands
from worker.settings import Settings, variable


def settings_from(arguments, variables):
    app, seen = typer.Typer(), []

    @frame.command("show", parent=app)
    def show(settings: Settings):
        seen.append(settings)

    result = CliRunner().invoke(app, arguments, env=variables, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return seen[0]


def test_a_flag_wins_over_its_variable_and_that_over_the_default():
    variables = {"HYBRIDCF_RATING_MAX": "10", "HYBRIDCF_NAMESPACE": "a", "HYBRIDCF_REQUIRE_CATALOGUE": "true"}
    assert settings_from(["--namespace", "b"], variables) == Settings(
        rating_max=10, namespace="b", require_catalogue=True
    )


def test_an_empty_variable_is_not_set():
    assert settings_from([], {variable(name): "" for name in frame.ALL_SETTINGS}) == Settings()


@pytest.mark.parametrize(
    ("arguments", "variables", "expected"),
    [
        (["recomend", "u1"], {}, "No such command"),
        (["recommend"], {}, "hybridcf recommend --help"),
        (["recommend", "u1", "-n", "0"], {}, "n must be between 1 and 1000"),
        (["recommend", "u1", "--model", "best"], {}, "model must be one of adaptive"),
        (["recommend", "u1", "--filter", "genre=Drama"], {}, "--filter is not JSON"),
        (["recommend", "u1", "--filter", '{"genre": "Drama"}'], {}, "filter"),
        (["worker"], {"HYBRIDCF_HTTP_PORT": "many"}, "HYBRIDCF_HTTP_PORT"),
        (["status"], {"HYBRIDCF_NAMESPACE": "a.b"}, "HYBRIDCF_NAMESPACE"),
        (["status", "--kafka-password", "secret"], {}, "set its security protocol"),
        (["status", "--kafka-security-protocol", "SSL", "--kafka-ca-file", "absent.pem"], {}, "absent.pem"),
        (["demo", "absent"], {}, "absent"),
    ],
)
def test_a_mistake_is_one_line(arguments, variables, expected):
    assert expected in error_of(*arguments, **variables)


def test_help_shows_no_secret():
    secret = "a-secret-of-some-length"
    secrets = {variable(field.name): secret for field in dataclasses.fields(Settings) if not field.repr}
    shown = output_of("worker", "--help", **secrets)
    assert "HYBRIDCF_KAFKA_PASSWORD" in secrets
    assert "--kafka-password" in shown
    assert secret not in shown


def test_commands_and_the_client_load_nothing_heavy():
    code = "import sys, worker.cli, hybridcf.client; worker.cli.load_commands(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "worker.cli.ask" in loaded
    assert {"numba", "numpy", "scipy", "pyarrow", "faust", "aiokafka", "redis", "matplotlib"}.isdisjoint(loaded)


def test_the_docs_list_every_setting_with_its_default():
    rows = dict(re.findall(r"^\| `(HYBRIDCF_\w+)` \| (.*?) ?\|", (ROOT / "docs/settings.md").read_text(), re.M))

    def shown(default):
        text = f"{default:g}" if isinstance(default, float) else str(default)
        return f"`{text.lower() if isinstance(default, bool) else text}`" if text else ""

    assert rows == {variable(field.name): shown(field.default) for field in dataclasses.fields(Settings)}


def test_the_docs_list_every_command():
    load_commands()
    listed = set(re.findall(r"^\| `(\w+)", (ROOT / "docs/commands.md").read_text(), re.M))
    assert set(typer.main.get_command(frame.app).commands) <= listed
