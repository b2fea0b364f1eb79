"""The code blocks of the docs, and what it takes to run them as a reader would."""

import os
import re
import shlex
import sys
from typing import NamedTuple

from tests.commands import HYBRIDCF, ROOT, environment

BLOCK = re.compile(r"^(?:`([\w.]+)`:\n\n)?(?:<!-- ([^\n]*?) -->\n+)?```(\w*)\n(.*?)^```$", re.M | re.S)
# A reader follows these in this order, in one folder.
WALKTHROUGH = [ROOT / "docs/tutorial.md", ROOT / "docs/recipes.md"]


class Block(NamedTuple):
    file_name: str  # which stands above a block that is to be saved
    note: str
    language: str
    text: str


def blocks_of(page):
    return [Block(*found) for found in BLOCK.findall(page.read_text())]


def pointed_at(settings, text):
    """The text with the test's servers and namespace in place of the default ones."""
    own = {
        "127.0.0.1:9092": settings.kafka,
        "redis://127.0.0.1:6379/0": settings.redis,
        "127.0.0.1:6066": f"127.0.0.1:{settings.http_port}",
        '"hybridcf.': f'"{settings.namespace}.',
        '"hybridcf"': f'"{settings.namespace}"',
    }
    return re.sub("|".join(map(re.escape, own)), lambda found: own[found[0]], text)


def readers_environment(settings, programs, **variables):
    """Variables under which `hybridcf` and `python` are this checkout's. It makes the folder `programs` for them."""
    programs.mkdir()
    for name, command in {"hybridcf": HYBRIDCF, "python": [sys.executable]}.items():
        (programs / name).write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        (programs / name).chmod(0o755)
    return environment(settings, PATH=f"{programs}{os.pathsep}{os.environ['PATH']}", **variables)


def in_shell(text):
    return ["bash", "-euo", "pipefail", "-c", text]
