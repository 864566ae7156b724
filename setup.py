"""Build the Cython kernels, the vectorised ones once per instruction set.

Set ``SEDGE_BOUNDS_CHECK=1`` to check every memoryview index. Flags in
``SEDGE_CFLAGS`` come after those below, so unlike ``CFLAGS`` they override them.
"""

import os
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

VECTORISED = "# sedge: vectorised"
SHARED_UTILITY = "sedge._cython_utility"
BOUNDS_CHECK = os.environ.get("SEDGE_BOUNDS_CHECK") == "1"
LAST_FLAGS = os.environ.get("SEDGE_CFLAGS", "").split()
GENERATED = Path("build", "checked" if BOUNDS_CHECK else "cython")

# Fused multiply-adds round differently, so they would make results depend on the CPU.
if sysconfig.get_platform().startswith("win"):
    FLAGS = ["/O2", "/fp:precise"]
    VECTOR_FLAGS = {"avx2": ["/arch:AVX2"], "avx512": ["/arch:AVX512"]}
else:
    FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
    AVX2 = ["-mavx2", "-mbmi", "-mbmi2", "-mpopcnt"]
    AVX512 = [f"-mavx512{part}" for part in ("f", "bw", "dq", "vl", "vbmi")]
    VECTOR_FLAGS = {
        "avx2": AVX2,
        "avx512": [*AVX2, *AVX512, "-mprefer-vector-width=512"],
    }
# On macOS, ARCHFLAGS may ask for another processor than the platform names.
FOR_X86 = sysconfig.get_platform().endswith(("x86_64", "amd64"))
if not FOR_X86 or "arm64" in os.environ.get("ARCHFLAGS", ""):
    VECTOR_FLAGS = {}


def extension(name: str, source: Path, flags: list[str]) -> Extension:
    """Describe one compiled module."""
    return Extension(
        name,
        [source.as_posix()],
        include_dirs=["sedge/_runtime"],
        depends=[path.as_posix() for path in Path("sedge/_runtime").glob("*.h")],
        extra_compile_args=FLAGS + flags + LAST_FLAGS,
    )


def builds_of(source: Path) -> list[Extension]:
    """List the portable build of a kernel and, if it asks, its vector builds."""
    name = ".".join(source.with_suffix("").parts)
    builds = [extension(name, source, [])]
    if source.read_text(encoding="utf-8").startswith(VECTORISED):
        for instruction_set, flags in VECTOR_FLAGS.items():
            variant = f"{name}_{instruction_set}"
            stub = GENERATED / f"{variant.replace('.', '_')}.pyx"
            if not stub.exists():
                stub.parent.mkdir(parents=True, exist_ok=True)
                stub.write_text(f'include "{source.as_posix()}"\n')
            builds.append(extension(variant, stub, flags))
    return builds


def translate(extensions: list[Extension]) -> list[Extension]:
    """Turn Cython sources into C."""
    return cythonize(
        extensions,
        build_dir=str(GENERATED),
        include_path=["."],
        shared_utility_qualified_name=SHARED_UTILITY,
        compiler_directives={
            "language_level": 3,
            "boundscheck": BOUNDS_CHECK,
            "initializedcheck": BOUNDS_CHECK,
            "wraparound": False,
            "cdivision": True,
        },
    )


if __name__ == "__main__":
    kernels = [
        build
        for source in sorted(Path("sedge").rglob("*.pyx"))
        for build in builds_of(source)
    ]
    # Memoryview support is compiled once here, not into every kernel.
    utility = extension(SHARED_UTILITY, GENERATED / "_cython_utility.c", [])
    setup(
        ext_modules=translate([utility, *kernels]),
        options={"build_ext": {"parallel": os.cpu_count()}},
    )
