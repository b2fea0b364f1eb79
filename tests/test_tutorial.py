"""Follows the tutorial and the recipes from an empty folder, and compares what they print with what they say.

A block under a file's name is saved, and an `sh` block is run. The `text` block after it is what it must print,
in which `...` stands for anything.
"""

import doctest
import shutil
import subprocess
from itertools import pairwise

import pytest

from tests.commands import ROOT
from tests.pages import WALKTHROUGH, blocks_of, in_shell, pointed_at, readers_environment
from worker.local import LocalWorker
from worker.local.programs import kafka_jars

BLOCKS = [block for page in WALKTHROUGH for block in blocks_of(page) if not block.note]
FILES = {block.file_name: block.text for block in BLOCKS if block.file_name}
PROMISES = {block.text: printed.text for block, printed in pairwise(BLOCKS) if block.language == "sh"}
# The first word of a block that needs a program which may be missing, and that program.
NEEDS = {"java": "javac", "python": "kcat"}


def missing_for(commands):
    needed = ["node", NEEDS.get(commands.split()[0], "node")]
    return next((program for program in needed if not shutil.which(program)), None)


@pytest.fixture(scope="module")
def results(new_settings, tmp_path_factory):
    """Each step builds on those before it, so all are run here, in order."""
    settings = new_settings()
    scratch = tmp_path_factory.mktemp("tutorial")
    (folder := scratch / "shop").mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(pointed_at(settings, text))
    variables = readers_environment(settings, scratch / "bin", CLASSPATH=f"{kafka_jars()}/*")

    def run(commands):
        # Unlike subprocess's own time-out, this one also ends what the step has started in the background.
        shell = ["timeout", "--kill-after=5", "120", *in_shell(pointed_at(settings, commands))]
        return subprocess.run(shell, cwd=folder, env=variables, capture_output=True, text=True)

    with LocalWorker(scratch / "worker", settings):
        return {commands: run(commands) for commands in PROMISES if not missing_for(commands)}


@pytest.mark.parametrize("commands", PROMISES, ids=lambda commands: commands.splitlines()[0][:40])
def test_a_step_prints_what_its_page_says(commands, results):
    if program := missing_for(commands):
        pytest.skip(f"{program} is not installed")
    result = results[commands]
    assert result.returncode == 0, result.stdout + result.stderr
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.OutputChecker().check_output(PROMISES[commands], result.stdout, flags), result.stdout


def test_every_block_is_a_file_or_a_step_or_what_that_prints():
    assert [block.language for block in BLOCKS if not block.file_name] == ["sh", "text"] * len(PROMISES)


def test_the_examples_are_the_files_of_the_tutorial():
    shown = {block.file_name: block.text for block in blocks_of(WALKTHROUGH[0]) if block.file_name}
    assert {path.name: path.read_text() for path in (ROOT / "examples/shop").glob("*.mjs")} == shown
