"""Count the Arm instructions that kernels execute with NEON primitives and plain ones.

An emulator's times mean nothing, but its counts are exact. Run ``.ci/test-aarch64``
first, since this uses the Python and the C sources that it leaves.

The calls that a job makes to a kernel are recorded here, and replayed under QEMU on
two builds of that kernel. Each build is linked to an address of its own, and QEMU logs
the blocks of code that run there.
"""

import argparse
import copy
import os
import pickle
import subprocess
import tempfile
from collections import Counter
from importlib import import_module
from pathlib import Path
from unittest import mock

from skimage import data

import sedge

FIRST_ADDRESS, SPACING = 0x70_0000_0000, 0x100_0000
FLAGS = "-O3 -fwrapv -ffp-contract=off -fno-math-errno -fno-trapping-math -DNDEBUG"
VERSIONS = {"plain": ["-DSIMD_PLAIN"], "NEON": []}
REPLAY = """
import importlib.util, pickle, sys
name, calls, *builds = sys.argv[1:]
for build in builds:
    spec = importlib.util.spec_from_file_location(name, build)
    kernels = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(kernels)
    for function, arguments in pickle.load(open(calls, "rb")):
        getattr(kernels, function)(*arguments)
"""


def list_jobs():
    """Return each job, with the module through which it calls the kernel to count."""
    image = data.astronaut()[40:168, 160:288]

    def detect(**settings):
        return lambda: sedge.load_pretrained().set_params(**settings).detect(image)

    votes = "sedge.detectors._structured._votes"
    return {
        "Votes of SE": (votes, detect(sharpen=0)),
        "Votes of SE+SH": (votes, detect()),
    }


def record_calls(wrapper, job):
    """Return the name of a module's kernel, and the calls that a job makes to it."""
    kernels, calls = import_module(wrapper)._kernels, []

    class Recorder:
        def __getattr__(self, function):
            def call(*arguments):
                calls.append((function, copy.deepcopy(arguments)))
                return getattr(kernels, function)(*arguments)

            return call

    with mock.patch(f"{wrapper}._kernels", Recorder()):
        job()
    return kernels._module, calls


def build_versions(name, root, folder):
    headers = next(root.glob("python/include/python3*"))
    for index, (version, flags) in enumerate(VERSIONS.items()):
        build = folder / f"{name}.{version}.so"
        address = FIRST_ADDRESS + index * SPACING
        if not build.exists():
            command = ["aarch64-linux-gnu-gcc", "-shared", "-fPIC", *FLAGS.split()]
            command += [*flags, "-DPy_LIMITED_API=0x030B0000", f"-I{headers}"]
            command += ["-Isedge/_runtime", f"-Wl,-Ttext-segment={address:#x}"]
            command += [f"build/cython/{name}.c", "-o", build]
            subprocess.run(command, cwd=root / "tree", check=True)
        yield build


def count_instructions(log):
    """Add up the lengths of the blocks that QEMU's log says were run, by build."""
    lengths, runs, start = {}, Counter(), None
    for line in log:
        if line.startswith(b"Trace"):
            runs[line.split(b"/")[1]] += 1
        elif line.startswith(b"IN:"):
            start = None
        elif line.startswith(b"0x"):
            address = int(line.partition(b":")[0], 16)
            start = start or address
            lengths[start] = (address - start) // 4 + 1
    totals = [0] * len(VERSIONS)
    for digits, n_runs in runs.items():
        start = int(digits, 16)
        totals[(start - FIRST_ADDRESS) // SPACING] += n_runs * lengths[start]
    return totals


def replay(name, calls, root, folder):
    (folder / "calls").write_bytes(pickle.dumps(calls))
    logged = f"{FIRST_ADDRESS:#x}+{len(VERSIONS) * SPACING:#x}"
    command = ["qemu-aarch64", "-cpu", "neoverse-n1", "-L", "/usr/aarch64-linux-gnu"]
    command += ["-d", "in_asm,exec,nochain", "-dfilter", logged]
    command += [root / "python/bin/python", "-c", REPLAY, name, folder / "calls"]
    command += build_versions(name, root, folder)
    environment = os.environ | {"PYTHONPATH": str(root / "tree")}
    with subprocess.Popen(
        command, cwd=folder, env=environment, stderr=subprocess.PIPE
    ) as emulator:
        totals = count_instructions(emulator.stderr)
    if emulator.returncode:
        raise SystemExit(f"The replay of {name} failed.")
    return totals


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--build-dir", type=Path, default=Path("build"))
    root = parser.parse_args().build_dir.resolve() / "aarch64"
    print("| Thousands of instructions | Plain | NEON | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for title, (wrapper, job) in list_jobs().items():
            plain, neon = replay(*record_calls(wrapper, job), root, Path(folder))
            counts = f"{plain / 1e3:,.0f} | {neon / 1e3:,.0f}"
            print(f"| {title} | {counts} | {plain / neon:.2f} |", flush=True)


if __name__ == "__main__":
    main()
