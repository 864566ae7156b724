"""Each version of each vector primitive, against the plain C version."""

import platform
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from sedge._runtime import _dispatch

HEADERS = Path(__file__).parents[2] / "sedge" / "_runtime"
PROGRAM = Path(__file__).with_name("primitives.c")

pytestmark = pytest.mark.skipif(
    not (HEADERS / "_simd.h").exists(), reason="needs the source tree"
)

AVX2 = ["-mavx2", "-mbmi", "-mbmi2", "-mpopcnt"]
AVX512 = [f"-mavx512{part}" for part in ("f", "bw", "dq", "vl", "vbmi")]


def run_program(folder, flags, compiler="cc", emulator=()):
    if platform.system() == "Windows" or not all(
        map(shutil.which, [compiler, *emulator])
    ):
        pytest.skip(f"needs {' and '.join([compiler, *emulator])}")
    program = folder / "primitives"
    build = [compiler, "-O1", "-ffp-contract=off", *flags, "-I", HEADERS, PROGRAM]
    subprocess.run([*build, "-o", program, "-lm"], check=True)
    return subprocess.check_output([*emulator, program], text=True).splitlines()


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return run_program(tmp_path_factory.mktemp("plain"), ["-DSIMD_PLAIN"])


def test_every_declared_primitive_is_checked():
    declarations = "".join(path.read_text() for path in HEADERS.glob("_simd*.pxd"))
    declared = set(re.findall(r"^    \w+\*? (\w+)\(", declarations, re.MULTILINE))
    called = set(re.findall(r"(\w+)\(", PROGRAM.read_text()))
    assert declared - called == {"prefetch"}  # which has no result


@pytest.mark.parametrize("name", _dispatch.AVAILABLE)
def test_this_processor_agrees_with_plain_c(name, plain, tmp_path):
    flags = {"portable": [], "avx2": AVX2, "avx512": AVX2 + AVX512}[name]
    assert run_program(tmp_path, flags) == plain


@pytest.mark.skipif(
    "avx2" not in _dispatch.AVAILABLE or not Path("/usr/include/simde").exists(),
    reason="needs AVX2 and SIMDe",
)
def test_emulated_avx512_agrees_with_plain_c(plain, tmp_path):
    emulation = PROGRAM.with_name("emulated_avx512.h")
    assert run_program(tmp_path, [*AVX2, "-include", emulation]) == plain


def test_emulated_neon_agrees_with_plain_c(plain, tmp_path):
    found = run_program(
        tmp_path, ["-static"], "aarch64-linux-gnu-gcc", ["qemu-aarch64"]
    )
    assert found == plain
