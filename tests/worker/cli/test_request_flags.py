import typer
from typer.testing import CliRunner

from hybridcf.messages.requests import Boost, Condition, Request, Step, check_request
from worker.cli.request_flags import with_options_of


def request_from(kind, *arguments):
    app, requests = typer.Typer(), []

    @app.command()
    @with_options_of(kind)
    def ask(user_id: str, *, options):
        requests.append(check_request({"kind": kind, "user_id": user_id, **options}))

    CliRunner().invoke(app, ["u", *arguments])
    return requests[0] if requests else None


def test_flags_become_a_requests_fields():
    assert request_from("recommend") == Request(user_id="u")
    flags = ["-n", "3", "--exclude", "a", "--exclude", "007", "--explain", "--diversity", "0.5", "--model", "threshold"]
    assert request_from("recommend", *flags, "--filter", '{"year": {"min": 1990}}') == Request(
        user_id="u",
        n=3,
        exclude=["a", "007"],
        explain=True,
        diversity=0.5,
        model="threshold",
        filter={"year": Condition(min=1990)},
    )


def test_the_options_of_a_shop_are_flags():
    flags = ["--seen", "only", "--goal", "purchase", "--no-fill", "--history", '[{"item_id": "i", "event": "view"}]']
    expected = Request(user_id="u", seen="only", goal="purchase", fill=False, history=[Step("i", event="view")])
    assert request_from("recommend", *flags) == expected
    assert (request_from("user_data").n, request_from("user_data", "-n", "10").n) == (1000, 10)


def test_a_command_has_only_the_flags_of_its_kind():
    assert request_from("profile", "--model", "threshold").model == "threshold"
    assert request_from("profile", "--offset", "0") is None
    assert request_from("recommend", "--reply-to", "topic") is None


def test_rules_are_flags():
    flags = [
        "--boost",
        '[{"filter": {}, "by": 2}]',
        "--pin",
        '{"i9": 1}',
        "--at-most",
        '{"brand": 2}',
        "--explore",
        ".1",
    ]
    expected = Request(user_id="u", boost=[Boost({}, 2)], pin={"i9": 1}, at_most={"brand": 2}, explore=0.1)
    assert request_from("recommend", *flags) == expected
