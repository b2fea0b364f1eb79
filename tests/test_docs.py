"""Runs the `sh` and `python` blocks of the README and the docs, against a worker that serves a generated catalogue.

A block under `<!-- tested in PATH -->` is left to that test, and one under `<!-- needs Docker -->` is not run.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from rich.console import Console

from hybridcf.generated import generate
from tests.commands import HYBRIDCF, ROOT, environment
from worker.cli.connection import connect
from worker.cli.importing import run_import
from worker.local import LocalWorker

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^(?:<!-- ([^\n]*?) -->\n+)?```(\w*)\n(.*?)^```$", re.M | re.S)
RUN, NOT_RUN = {"sh", "python"}, {"text", "json", "csv", "tsv", "yaml", "math", "mermaid"}


class Block(NamedTuple):
    note: str
    language: str
    text: str


def blocks_of(page):
    return [Block(*found) for found in BLOCK.findall(page.read_text())]


def runnable(page):
    return [block for block in blocks_of(page) if block.language in RUN and not block.note]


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
    programs, folder = tmp_path / "bin", tmp_path / "work"
    programs.mkdir()
    folder.mkdir()
    for name, command in {"hybridcf": HYBRIDCF, "python": [sys.executable]}.items():
        (programs / name).write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        (programs / name).chmod(0o755)
    if data := os.environ.get("HYBRIDCF_TEST_DATA"):
        for path in Path(data).iterdir():
            (folder / path.name).symlink_to(path)
    addresses = {
        "127.0.0.1:9092": served.kafka,
        "redis://127.0.0.1:6379/0": served.redis,
        "127.0.0.1:6066": f"127.0.0.1:{served.http_port}",
    }

    def run(blocks):
        steps = ["import subprocess"]
        for block in blocks:
            text = re.sub("|".join(map(re.escape, addresses)), lambda found: addresses[found[0]], block.text)
            shell = ["bash", "-euo", "pipefail", "-c", text]
            steps.append(text if block.language == "python" else f"subprocess.run({shell!r}, check=True)")
        (folder / "page.py").write_text("\n".join(steps))
        variables = environment(served, PATH=f"{programs}{os.pathsep}{os.environ['PATH']}")
        result = subprocess.run(
            [sys.executable, "-u", "page.py"], cwd=folder, env=variables, capture_output=True, text=True, timeout=300
        )
        assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-4000:]
        return result.stdout

    return run


@named([page for page in PAGES if runnable(page)])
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


@named(PAGES)
def test_every_other_block_is_accounted_for(page):
    for note, language, text in blocks_of(page):
        assert language in RUN | NOT_RUN, f"Label this block as one of {RUN | NOT_RUN}:\n{text}"
        if note == "needs Docker":
            assert "docker" in text
        elif note:
            assert (ROOT / note.removeprefix("tested in ")).is_file(), note
        if language == "json":
            rest = text.strip()
            while rest:
                rest = rest[json.JSONDecoder().raw_decode(rest)[1] :].lstrip()


@named(PAGES)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)#\s]+)", BLOCK.sub("", page.read_text())):
        assert (page.parent / target).exists(), target


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
