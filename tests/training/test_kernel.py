"""What is particular to the compiled trainer: its own addressing, functions and cache."""

import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

from pipeline.core.cache import cached
from pipeline.learners.training.compiled import cache, vector
from pipeline.learners.training.compiled.calls import described
from pipeline.learners.training.compiled.layout import LANES
from tests.training.awkward_sizes import digest

ROOT = Path(__file__).parents[2]
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="it imitates another x86 processor")


def python(*words, cwd=ROOT, status=0, **variables):
    done = subprocess.run(
        [sys.executable, *words],
        cwd=cwd,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == status, done.stderr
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
from pipeline.learners.training.compiled.vector import load, load_first, total, view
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
    (tmp_path / "pipeline/learners/training/compiled/__pycache__").touch()
    code = """
import logging, sys; logging.basicConfig(level="INFO")
from pipeline.learners.training.compiled import cache
if sys.argv[1:]:
    cache._machine_code = lambda: sys.exit(print("It would compile."))
cache.kernel()
print("numba" in sys.modules)
"""
    where = {"cwd": tmp_path, "XDG_CACHE_HOME": str(tmp_path / "home"), "NUMBA_CACHE_DIR": ""}
    where |= AVX2 if platform.machine() == "x86_64" else {}  # which compiles sooner
    first, second = (python("-c", code, **where) for _ in range(2))
    assert ("Compiling the trainer" in first.stderr, first.stdout) == (True, "True\n")
    assert (second.stderr, second.stdout) == ("", "False\n")

    def compiles(**variables):
        return "would compile" in python("-c", code, "stop", **where | variables).stdout

    assert compiles(XDG_CACHE_HOME=str(tmp_path / "pipeline/errors.py"))
    (stored,) = (tmp_path / "home").rglob("*.o")
    stored.write_bytes((whole := stored.read_bytes())[:-100])
    assert compiles()
    stored.write_bytes(whole)
    assert not compiles()
    with (tmp_path / "pipeline/learners/training/compiled/layers.py").open("a") as file:
        file.write("# Any change to any of the kernel's files.\n")
    assert compiles()


SMALL = ["trials=2", "space.iterations=8", "space.width=32", "lam_path=false", "workers=1"]
# Python runs this in the sweep's process and in its workers, each of which would compile anew.
COMPILED = """
import errno, pathlib
from pipeline.learners.training.compiled import cache
cache._machine_code = pathlib.Path(__file__).with_name("code").read_bytes
"""
FULL = """
def write_bytes(path, content, write=pathlib.Path.write_bytes):
    if path.suffix != ".o":
        return write(path, content)
    write(path, content[:100])
    raise OSError(errno.ENOSPC, "No space left on device")
pathlib.Path.write_bytes = write_bytes
"""


def sweep(folder, *words, **options):
    """In a new process, with the store and both cache folders in `folder`."""
    caches = {"NUMBA_CACHE_DIR": str(folder / "first"), "XDG_CACHE_HOME": str(folder / "second")}
    words = "sweep", *SMALL, *words, f"store={folder / 'new'}", "--json"
    return python("-m", "pipeline", *words, **caches | options)


@pytest.mark.parametrize("obstacle", ["full", "unwritable"])
def test_a_sweep_goes_on_where_no_cache_can_be_written(occam, tmp_path, obstacle):
    code = cached(cache._file_name(), cache._machine_code, cache.HERE / "__pycache__")
    (tmp_path / "code").write_bytes(code)
    (tmp_path / "sitecustomize.py").write_text(COMPILED + FULL * (obstacle == "full"))
    for name in ("first", "second") if obstacle == "unwritable" else ():
        (tmp_path / name).touch()
    done = sweep(tmp_path, PYTHONPATH=os.pathsep.join([str(tmp_path), str(ROOT)]))
    assert json.loads(done.stdout) == occam("sweep", *SMALL)
    first, second = tmp_path / "first" / "kernel-", tmp_path / "second" / "occam" / "kernel-"
    assert f"Cannot write {first}" in done.stderr and f" or {second}" in done.stderr
    assert "Traceback" not in done.stderr


def test_without_the_jit_a_sweep_names_the_setting(tmp_path):
    done = sweep(tmp_path, status=2, NUMBA_DISABLE_JIT="1")
    assert "NUMBA_DISABLE_JIT" in done.stderr and "Traceback" not in done.stderr


@x86
def test_without_avx_it_compiles_and_both_precisions_give_the_bits_of_float32(occam, tmp_path):
    expected = occam("sweep", *SMALL, "model.precision=float32")
    for precision in "mixed", "float32":
        done = sweep(tmp_path, f"model.precision={precision}", NUMBA_ENABLE_AVX="0")
        assert ("Compiling the trainer" in done.stderr) == (precision == "mixed")
        found = json.loads(done.stdout)
        assert (found["best"], found["final"]) == (expected["best"], expected["final"])


@pytest.mark.parametrize("wrong", [np.zeros((2, 2)), np.zeros(2, "f4"), np.zeros((2, 2), "f4").T])
def test_an_array_that_the_kernel_would_misread_is_refused(wrong):
    with pytest.raises(TypeError, match="contiguous float32"):
        described([(np.dtype("f4"), 2)], wrong)
