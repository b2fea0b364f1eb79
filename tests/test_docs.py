"""Runs the `sh` and `python` blocks of the README and the docs, against a worker that serves a generated catalogue.

A block under `<!-- tested in PATH -->` is left to that test, and one under `<!-- needs Docker -->` is not run.
The tutorial and the recipes are left to test_tutorial.py.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from rich.console import Console

from hybridcf.generated import generate
from tests.commands import ROOT
from tests.pages import BLOCK, WALKTHROUGH, blocks_of, in_shell, pointed_at, readers_environment
from tests.wire import eventually
from worker.cli.connection import connect
from worker.cli.importing import run_import
from worker.local import LocalWorker

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REFERENCE = [page for page in PAGES if page not in WALKTHROUGH]
RUN, NOT_RUN = {"sh", "python"}, {"text", "json", "csv", "tsv", "yaml", "math", "mermaid"}


def runnable(page):
    return [block for block in blocks_of(page) if block.language in RUN and not block.note]


def messages_in(text):
    """The JSON values of a text, one after another."""
    messages, rest = [], text.strip()
    while rest:
        message, end = json.JSONDecoder().raw_decode(rest)
        messages.append(message)
        rest = rest[end:].lstrip()
    return messages


def named(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def served(new_settings, tmp_path_factory):
    settings = new_settings(namespace="hybridcf", tune_budget_s=1)
    with LocalWorker(tmp_path_factory.mktemp("worker"), settings):
        with connect(settings, timeout_s=60) as client:
            run_import(client, generate(n_users=200, n_items=200, n_ratings=6000), Console(quiet=True))
        yield settings


@pytest.fixture
def run_blocks(served, tmp_path):
    """Runs blocks in order in one folder, as one program so that they share variables. Returns what they print."""
    (folder := tmp_path / "work").mkdir()
    variables = readers_environment(served, tmp_path / "bin")
    if data := os.environ.get("HYBRIDCF_TEST_DATA"):
        for path in Path(data).iterdir():
            (folder / path.name).symlink_to(path)

    def run(blocks):
        steps = ["import subprocess"]
        for block in blocks:
            text = pointed_at(served, block.text)
            steps.append(text if block.language == "python" else f"subprocess.run({in_shell(text)!r}, check=True)")
        (folder / "page.py").write_text("\n".join(steps))
        result = subprocess.run(
            [sys.executable, "-u", "page.py"], cwd=folder, env=variables, capture_output=True, text=True, timeout=300
        )
        assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-4000:]
        return result.stdout

    return run


@named([page for page in REFERENCE if runnable(page)])
def test_the_snippets_run(page, run_blocks):
    absent = [tool for tool in ("kcat", "curl", "redis-cli") if not shutil.which(tool)]
    absent += [] if os.environ.get("HYBRIDCF_TEST_DATA") else ["ml-100k"]
    blocks = [block for block in runnable(page) if not any(need in block.text for need in absent)]
    run_blocks(blocks)
    if blocks != runnable(page):
        pytest.skip(f"Left out the blocks that need one of: {', '.join(absent)}")


@pytest.mark.skipif(not shutil.which("kcat"), reason="kcat is not installed")
def test_kcat_publishes_a_rating_and_gets_a_recommendation(run_blocks):
    blocks = [block for block in runnable(ROOT / "docs/messages.md") if "kcat" in block.text]
    answer = json.loads(run_blocks(blocks).splitlines()[-1])
    assert answer["source"] == "personal"
    assert len(answer["items"]) == 3
    assert all(each["title"] and each["item_id"] != "i7" for each in answer["items"])


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_readme_opens_with_an_event_going_in_and_a_list_coming_out(run_blocks):
    calls, shown = blocks_of(PAGES[0])[:2]

    def personal():
        """The calls pass no `after`, so on a busy machine the first list can overtake its event."""
        printed = messages_in(run_blocks([calls]))
        return printed[-1]["source"] == "personal" and printed

    (receipt, answer), (shown_receipt, shown_answer) = eventually(personal), messages_in(shown.text)
    assert receipt["after"][0]["topic"] == shown_receipt["after"][0]["topic"]
    assert list(answer) == list(shown_answer)
    assert list(map(list, answer["items"])) == list(map(list, shown_answer["items"]))
    assert "i7" not in [each["item_id"] for each in answer["items"]]


@named(REFERENCE)
def test_every_other_block_is_accounted_for(page):
    for _, note, language, text in blocks_of(page):
        assert language in RUN | NOT_RUN, f"Label this block as one of {RUN | NOT_RUN}:\n{text}"
        if note == "needs Docker":
            assert "docker" in text
        elif note:
            assert (ROOT / note.removeprefix("tested in ")).is_file(), note
        if language == "json":
            assert messages_in(text)


@named(PAGES)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)#\s]+)", BLOCK.sub("", page.read_text())):
        assert (page.parent / target).exists(), target


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
