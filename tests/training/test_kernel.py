"""What is particular to the compiled trainer: its own addressing, functions and cache."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

from pipeline.learners.training.compiled import vector
from pipeline.learners.training.compiled.calls import described
from pipeline.learners.training.compiled.layout import LANES
from tests.training.awkward_sizes import digest

ROOT = Path(__file__).parents[2]
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="it imitates another x86 processor")


def python(*words, cwd=ROOT, **variables):
    done = subprocess.run(
        [sys.executable, *words],
        cwd=cwd,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize(
    "processor",
    [
        pytest.param({"NUMBA_OPT": "0"}, id="this"),  # optimising its checks takes half a minute
        pytest.param(AVX2, id="avx2", marks=x86),
        # LLVM ignores the feature on x86, and the kernel takes NEON's blocking from it.
        pytest.param(AVX2 | {"NUMBA_CPU_FEATURES": "+avx2,+fma,+neon"}, id="neon", marks=x86),
    ],
)
def test_every_blocking_stays_in_bounds_and_gives_the_same_bits(processor):
    checked = python("-m", "tests.training.awkward_sizes", NUMBA_BOUNDSCHECK="1", **processor)
    assert "IndexError" not in checked.stderr  # which a C function can print, but not raise
    assert checked.stdout.strip() == digest()


def test_bounds_checks_are_real():
    code = """
import numba, numpy as np
from pipeline.training.compiled.vector import load, load_first, total, view
a = np.zeros((2, 20), np.float32)
for reach in [
    lambda a, n: total(load(a, 0, 4 + n)),
    lambda a, n: total(load(a, 1 + n, 0)),
    lambda a, n: total(load_first(a, 1, 10, 10 + n)),
    lambda a, n: view(a[0], n, 2, 3, 10)[0, 0],
]:
    (compiled := numba.njit(reach))(a, 0)
    try:
        compiled(a, 1)
    except IndexError:
        print("caught")
"""
    assert python("-c", code, NUMBA_BOUNDSCHECK="1").stdout.split() == ["caught"] * 4


@numba.njit
def functions(x, out):
    for j in range(0, x.shape[1], LANES):
        sin, cos = vector.sincos(vector.load(x, 0, j))
        vector.store(out, 0, j, sin)
        vector.store(out, 1, j, cos)
        vector.store(out, 2, j, vector.tanh(vector.load(x, 0, j)))
        vector.store(out, 3, j, vector.exp(vector.load(x, 0, j)))


def test_its_functions_are_as_good_as_float32():
    x = np.linspace([-30, -3000], [30, 3000], 2**15).T.reshape(1, -1).astype(np.float32, order="C")
    functions(x, out := np.zeros((4, x.size), np.float32))
    exact = x[0].astype(float)
    np.testing.assert_allclose(out[:3], [np.sin(exact), np.cos(exact), np.tanh(exact)], atol=4e-7)
    np.testing.assert_allclose(out[3, : 2**15], np.exp(exact[: 2**15]), rtol=5e-7)
    functions(np.float32([[1e30, -1e12, 3e8, np.nan] * 4]), out)
    assert (np.abs(out[:3, :3]) < 1.001).all() and np.isnan(out[[0, 1, 2], 3]).all()


def test_it_compiles_once_says_so_and_needs_no_writable_install(tmp_path):
    shutil.copytree(
        ROOT / "pipeline", tmp_path / "pipeline", ignore=shutil.ignore_patterns("__pycache__")
    )
    # A file in the cache folder's place stops root too, as permissions would not.
    (tmp_path / "pipeline/training/compiled/__pycache__").touch()
    code = """
import logging, sys; logging.basicConfig(level="INFO")
from pipeline.training.compiled import cache
if sys.argv[1:]:
    cache._compiled = sys.exit  # where compiling would begin
cache.kernel()
print("numba" in sys.modules)
"""
    where = {"cwd": tmp_path, "XDG_CACHE_HOME": str(tmp_path / "home"), "NUMBA_CACHE_DIR": ""}
    where |= AVX2 if platform.machine() == "x86_64" else {}  # which compiles sooner
    first, second = (python("-c", code, **where) for _ in range(2))
    assert ("Compiling the trainer" in first.stderr, first.stdout) == (True, "True\n")
    assert (second.stderr, second.stdout) == ("", "False\n")

    def compiles(**variables):
        return python("-c", code, "stop", **where | variables).stderr

    assert "set NUMBA_CACHE_DIR" in compiles(XDG_CACHE_HOME=str(tmp_path / "pipeline/errors.py"))
    (stored,) = (tmp_path / "home").rglob("*.o")
    stored.write_bytes((whole := stored.read_bytes())[:-100])
    assert "Compiling" in compiles()
    stored.write_bytes(whole)
    assert not compiles()
    with (tmp_path / "pipeline/training/compiled/layers.py").open("a") as file:
        file.write("# Any change to any of the kernel's files.\n")
    assert "Compiling" in compiles()


@pytest.mark.parametrize("wrong", [np.zeros((2, 2)), np.zeros(2, "f4"), np.zeros((2, 2), "f4").T])
def test_an_array_that_the_kernel_would_misread_is_refused(wrong):
    with pytest.raises(TypeError, match="contiguous float32"):
        described([(np.dtype("f4"), 2)], wrong)
