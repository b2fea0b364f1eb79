"""What a worker's start loads, and the helper that shares a compilation."""

import asyncio
import subprocess
import sys

import numba
import pytest

from tests.commands import ROOT, running, survivors
from worker.runtime import kernels

LOADED_FOR_SERVING = """
import gc, sys
from numba.core.dispatcher import Dispatcher
import worker.app
from worker.runtime import kernels

kernels.load(kernels.SERVING)
print(*(each.__module__ for each in gc.get_objects() if isinstance(each, Dispatcher) and each.overloads))
print("scipy.optimize" in sys.modules)
"""
COMPILING = """
import sys, time, numba
from hybridcf.warm_up import PARTS
from worker.runtime import kernels

PARTS["own"] = lambda: numba.njit(lambda: 1)() if sys.argv[1] == "compiles" else None
kernels.load(["own"])
print("Loaded", flush=True)
time.sleep(100)
"""


def test_a_start_loads_nothing_of_tuning_or_of_the_published_models():
    printed = subprocess.run([sys.executable, "-c", LOADED_FOR_SERVING], cwd=ROOT, capture_output=True, text=True)
    assert printed.returncode == 0, printed.stderr
    modules, has_optimiser = printed.stdout.splitlines()
    assert "ranking.gathering" in modules
    assert [part for part in ("threshold", "preference", "fitting", "learner") if part in modules] == []
    assert has_optimiser == "False"


@pytest.mark.parametrize(("work", "n_helpers"), [("compiles", 1), ("loads", 0)])
def test_a_helper_starts_only_for_a_compilation_and_ends_with_its_parent(work, n_helpers):
    with running([sys.executable, "-c", COMPILING, work], until="Loaded", cwd=ROOT) as (process, _):
        helpers = process.children()
    assert len(helpers) == n_helpers
    assert survivors(helpers) == []


def test_a_helper_compiles_a_published_model_before_the_worker_would(monkeypatch):
    kernel, compiled_by_then = numba.njit(lambda: 1), []

    def start_helper(part):
        compiled_by_then.append((part, len(kernel.overloads)))
        return subprocess.Popen(["true"])

    monkeypatch.setattr(kernels, "warm_up", lambda part: kernel())
    monkeypatch.setattr(kernels, "_start_helper", start_helper)
    for _ in range(2):
        asyncio.run(kernels.PublishedModels().load("threshold"))
    assert (compiled_by_then, len(kernel.overloads)) == ([("threshold", 0)], 1)
