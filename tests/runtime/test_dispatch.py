import subprocess
import sys
import sysconfig
from importlib import import_module
from pathlib import Path

import pytest

import sedge
from sedge._runtime import _dispatch


def test_each_build_is_a_module_of_its_own(instruction_set):
    name = "sedge._tree" + _dispatch._SUFFIXES[instruction_set]
    module = pytest.importorskip(name)
    assert _dispatch._import_build("sedge._tree", instruction_set) is module
    # Cython enters a module in sys.modules under the name in its C source.
    assert Path(import_module("sedge._tree").__file__).name.startswith("_tree.")


def test_kernels_follow_a_change_of_instruction_set():
    kernels = _dispatch.VectorKernels("sedge._tree")
    for name in _dispatch.AVAILABLE:
        with _dispatch.use_instruction_set(name):
            build = _dispatch._import_build("sedge._tree", name)
            assert kernels.descend is build.descend


def test_a_missing_build_gives_way_to_the_next_best(tmp_path, monkeypatch):
    for name in "partly_built", "partly_built_avx2":
        (tmp_path / f"{name}.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(_dispatch, "AVAILABLE", ("portable", "avx2", "avx512"))
    found = [_dispatch._import_build("partly_built", n) for n in _dispatch.AVAILABLE]
    assert [module.__name__ for module in found] == [
        "partly_built",
        "partly_built_avx2",
        "partly_built_avx2",
    ]


@pytest.mark.skipif(
    not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs free-threaded Python"
)
def test_no_kernel_asks_for_the_gil():
    package = Path(sedge.__file__).parent
    suffix = sysconfig.get_config_var("EXT_SUFFIX")
    kernels = [
        ".".join(path.relative_to(package.parent).parts).removesuffix(suffix)
        for path in package.rglob(f"*{suffix}")
        if "_avx" not in path.name
    ]
    assert len(kernels) > 30
    # In a new process, since other tests import libraries that do ask for it.
    program = f"import sys, {', '.join(kernels)}; sys.exit(sys._is_gil_enabled())"
    subprocess.run([sys.executable, "-c", program], check=True)
