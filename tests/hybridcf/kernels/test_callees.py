"""Kernels that other kernels call."""

import numba
import numpy as np
import pytest

from hybridcf.kernels.callees import with_callee


@pytest.fixture
def callees():
    return []


@pytest.fixture
def element(callees):
    def compile_callee(function, **options):
        callees.append(numba.njit(**options)(function))
        return callees[-1]

    @numba.njit
    def element(values, place):
        if place >= len(values):
            raise IndexError("too far")
        return values[place]

    with_callee(element, compile_callee)
    return element


def test_one_compilation_serves_every_constant_and_python_gets_its_own(element, callees):
    assert numba.njit(lambda values: element(values, 0) + element(values, 2))(np.arange(1.0, 4.0)) == 4
    assert ([len(callee.signatures) for callee in callees], element.signatures) == ([1], [])
    assert element(np.arange(3.0), 1) == 1


def test_its_error_reaches_python(element):
    with pytest.raises(IndexError, match="too far"):
        numba.njit(lambda values: element(values, 5))(np.zeros(2))
