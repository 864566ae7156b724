"""Build the Cython kernels, the vectorised ones once per instruction set.

Set ``SEDGE_BOUNDS_CHECK=1`` to check every memoryview index. Flags in
``SEDGE_CFLAGS`` come after those below, so unlike ``CFLAGS`` they override them.
``SEDGE_SKIP_BUILDS="avx2 avx512"`` leaves out those builds, which saves time.
"""

import os
import re
import sys
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

VECTORISED = "# sedge: vectorised"
SHARED_UTILITY = "sedge._cython_utility"
HEADERS = Path("sedge", "_runtime")
BOUNDS_CHECK = os.environ.get("SEDGE_BOUNDS_CHECK") == "1"
LAST_FLAGS = os.environ.get("SEDGE_CFLAGS", "").split()
SKIPPED_BUILDS = os.environ.get("SEDGE_SKIP_BUILDS", "").split()
GENERATED = Path("build", "checked" if BOUNDS_CHECK else "cython")
# Windows cannot wait for more than 61 processes, and few kernels are left by then.
N_JOBS = min(os.cpu_count() or 1, 32)

# A wheel uses the stable ABI, and so serves every later Python too. Free-threaded
# Python has no such ABI, and a build in place is for one interpreter anyway.
STABLE_ABI = "bdist_wheel" in sys.argv and not sysconfig.get_config_var(
    "Py_GIL_DISABLED"
)

# Fused multiply-adds round differently, so they would make results depend on the CPU.
if sysconfig.get_platform().startswith("win"):
    FLAGS = ["/O2", "/fp:precise"]
    VECTOR_FLAGS = {"avx2": ["/arch:AVX2"], "avx512": ["/arch:AVX512"]}
else:
    FLAGS = ["-O3", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
    # Python asks for debug information and warnings, which only slow the compiler.
    FLAGS += ["-g0", "-Wno-all"]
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

# A third of the compiler's time would go into code that runs once per import or per
# call. Cython marks the first kind with this macro, and UNPACKER finds the second: the
# functions that unpack a call's arguments. The kernels' own code is in neither.
UNOPTIMISED = """\
#if defined(__clang__)
#define CYTHON_SMALL_CODE __attribute__((optnone))
#elif defined(__GNUC__)
#define CYTHON_SMALL_CODE __attribute__((optimize("O0")))
#endif
"""
UNPACKER = re.compile(r"^static (PyObject \*|int )__pyx_(\w*_)?(pw|ff)_", re.MULTILINE)


def extension(name: str, source: Path, flags: list[str]) -> Extension:
    """Describe one compiled module."""
    return Extension(
        name,
        [source.as_posix()],
        include_dirs=[HEADERS.as_posix()],
        depends=sorted(header.as_posix() for header in HEADERS.glob("*.h")),
        define_macros=[("Py_LIMITED_API", "0x030B0000")] if STABLE_ABI else [],
        extra_compile_args=FLAGS + flags + LAST_FLAGS,
        py_limited_api=STABLE_ABI,
    )


def module_name(source: Path) -> str:
    """Name the portable build of a kernel."""
    return ".".join(source.with_suffix("").parts)


def builds_of(source: Path) -> list[Extension]:
    """List the portable build of a kernel and, if it asks, its vector builds."""
    name = module_name(source)
    builds = [extension(name, source, [])]
    if source.read_text(encoding="utf-8").startswith(VECTORISED):
        for instruction_set, flags in VECTOR_FLAGS.items():
            if instruction_set not in SKIPPED_BUILDS:
                builds.append(extension(f"{name}_{instruction_set}", source, flags))
    return builds


def write_build(c_file: Path, name: str, build_name: str) -> Path:
    """Copy the translation of a module, as the source of one of its builds."""
    stem, build_stem = name.rpartition(".")[2], build_name.rpartition(".")[2]
    code = c_file.read_text(encoding="utf-8")
    code = code.replace(f'"{name}"', f'"{build_name}"')
    code = code.replace(f"PyInit_{stem}", f"PyInit_{build_stem}")
    code = UNOPTIMISED + UNPACKER.sub(r"CYTHON_SMALL_CODE \g<0>", code)
    path = GENERATED / f"{build_name}.c"
    if not path.exists() or path.read_text(encoding="utf-8") != code:
        path.write_text(code, encoding="utf-8")
    return path


def translate(builds: list[Extension]) -> list[Extension]:
    """Turn Cython sources into C, each only once however many builds it has."""
    names = {
        source: SHARED_UTILITY if source.suffix == ".c" else module_name(source)
        for source in (Path(build.sources[0]) for build in builds)
    }
    translated = cythonize(
        [extension(name, source, []) for source, name in names.items()],
        build_dir=str(GENERATED),
        include_path=["."],
        nthreads=N_JOBS,
        shared_utility_qualified_name=SHARED_UTILITY,
        compiler_directives={
            "language_level": 3,
            "boundscheck": BOUNDS_CHECK,
            "initializedcheck": BOUNDS_CHECK,
            "wraparound": False,
            "cdivision": True,
            "freethreading_compatible": True,
            # Nothing inspects or pickles a kernel, so spare the code for that.
            "binding": False,
            "auto_pickle": False,
        },
    )
    c_files = {module.name: Path(module.sources[0]) for module in translated}
    for build in builds:
        name = names[Path(build.sources[0])]
        build.sources = [write_build(c_files[name], name, build.name).as_posix()]
    # The longest first, so that no core is left waiting for another at the end.
    return sorted(builds, key=lambda build: -os.path.getsize(build.sources[0]))


def all_modules() -> list[Extension]:
    """List every compiled module of the package, translated into C."""
    kernels = [
        build
        for source in sorted(Path("sedge").rglob("*.pyx"))
        for build in builds_of(source)
    ]
    # Memoryview support is compiled once here, not into every kernel.
    utility = extension(SHARED_UTILITY, GENERATED / "_cython_utility.c", [])
    return translate([utility, *kernels])


if __name__ == "__main__":
    options = {"build_ext": {"parallel": N_JOBS}}
    if STABLE_ABI:
        options["bdist_wheel"] = {"py_limited_api": "cp311"}
    setup(ext_modules=all_modules(), options=options)
