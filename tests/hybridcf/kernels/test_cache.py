"""Compiled kernels on a disk that cannot be written, and in folders that others can write."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.commands import AS_STRANGER, ROOT, STRANGER, can_be_stranger

PROGRAM = """
import os
import numpy as np
from hybridcf.kernels.compile import kernel

@kernel
def third(values):
    return values[2]

try:
    third(np.zeros(3)[:2])
    print("loaded" if third.stats.cache_hits else "compiled")
except IndexError:
    print("out of bounds")

if "WITH_CALLER" in os.environ:
    print(kernel(lambda values: 2 * third(values))(np.arange(3.0)))
"""

as_root = pytest.mark.skipif(not can_be_stranger(), reason="running as another user takes root and setpriv")


@pytest.fixture
def site(tmp_path):
    """An installation that only its owner can write."""
    shutil.copytree(ROOT / "hybridcf", tmp_path / "hybridcf", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "program.py").write_text(PROGRAM)
    subprocess.run(["chmod", "-R", "go-w", tmp_path], check=True)
    return tmp_path


def run(site, as_user=(), **variables):
    """The program's output and its warnings."""
    command = [*as_user, sys.executable, "-B", "program.py"]
    done = subprocess.run(command, cwd=site, env=variables, capture_output=True, text=True, umask=0o022)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip(), done.stderr


@as_root
def test_another_user_compiles_in_memory_until_the_owner_has_compiled(site):
    output, warning = run(site, AS_STRANGER)
    assert output == "compiled"
    assert "hybridcf compile" in warning
    assert run(site, HOME=str(site)) == ("compiled", "")
    assert run(site, AS_STRANGER, NUMBA_CACHE_DIR=str(site / "cannot-be-made")) == ("loaded", "")


@as_root
def test_a_user_keeps_kernels_at_home_and_nobody_else_loads_them(site):
    home = site / "home"
    home.mkdir()
    os.chown(home, STRANGER, STRANGER)
    assert run(site, AS_STRANGER, HOME=str(home)) == ("compiled", "")
    assert run(site, AS_STRANGER, HOME=str(home)) == ("loaded", "")
    assert run(site, HOME=str(home)) == ("compiled", "")


@pytest.mark.parametrize("opened", ["cache", "cache/*"])
def test_nothing_is_loaded_from_a_folder_that_others_can_write(site, opened):
    variables = {"NUMBA_CACHE_DIR": str(site / "cache"), "HOME": str(site)}
    run(site, **variables)
    assert list(site.glob("cache/*/*.nbc"))
    next(site.glob(opened)).chmod(0o777)
    assert run(site, **variables) == ("compiled", "")


def test_a_new_kernel_can_call_one_that_was_loaded(site):
    assert run(site, HOME=str(site)) == ("compiled", "")
    assert run(site, HOME=str(site), WITH_CALLER="1") == ("loaded\n4.0", "")


def test_code_without_bounds_checks_does_not_pass_for_code_with_them(site):
    assert run(site, HOME=str(site)) == ("compiled", "")
    assert run(site, HOME=str(site), NUMBA_BOUNDSCHECK="1") == ("out of bounds", "")
    assert run(site, HOME=str(site)) == ("loaded", "")


SEARCH_AND_COPY = """
import sys
import numpy as np
from hybridcf.kernels.compile import kernel

@kernel
def copy_up_to(values, limit, into):
    into[:] = values[: np.searchsorted(values, limit)]

try:
    copy_up_to(np.arange(5.0), 3.0, np.zeros(2))
except ValueError as error:
    print("cannot assign slice" in str(error), "scipy.linalg" in sys.modules)
"""


def test_a_loaded_kernel_raises_its_own_errors_and_imports_no_scipy(site):
    (site / "program.py").write_text(SEARCH_AND_COPY)
    assert run(site, HOME=str(site)) == ("True True", "")
    assert run(site, HOME=str(site)) == ("True False", "")
