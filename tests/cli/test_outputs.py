import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from sedge.cli import _record
from sedge.cli._outputs import Outputs
from sedge.cli._record import RECORD_NAME

FILE = Path("out/scores.txt")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(text, path=FILE, command="evaluate", overwrite=False, recipe="r"):
    outputs = Outputs(command, overwrite=overwrite)
    outputs.claim([path])
    with outputs.writing(path, recipe) as partial:
        partial.write_text(text)


def is_current(recipe, path=FILE):
    return Outputs("evaluate", overwrite=False).is_current(path, recipe)


def test_a_command_replaces_its_own_results():
    write("one", recipe="a")
    write("two", recipe="b")
    assert FILE.read_text() == "two"
    assert is_current("b") and not is_current("a")
    assert sorted(os.listdir("out")) == [RECORD_NAME, "scores.txt"]


def edit_in_place():
    status = FILE.stat()
    FILE.write_text("eno")
    os.utime(FILE, ns=(status.st_atime_ns, status.st_mtime_ns))


def copy_a_result_over_it():
    write("two", Path("out/other.txt"))
    shutil.copy("out/other.txt", FILE)


@pytest.mark.parametrize(
    "change",
    [
        edit_in_place,
        copy_a_result_over_it,
        lambda: write("two", command="detect", overwrite=True),
        lambda: os.remove(f"out/{RECORD_NAME}"),
    ],
)
def test_any_other_file_needs_overwrite(change):
    write("one")
    change()
    before = FILE.read_text()
    with pytest.raises(ValueError, match=r"scores\.txt.*--overwrite"):
        Outputs("evaluate", overwrite=False).claim([FILE])
    assert not is_current("r")
    Outputs("evaluate", overwrite=True).discard([FILE])
    assert FILE.read_text() == before
    write("new", overwrite=True)
    write("newer")


def test_a_file_that_appears_during_the_work_is_kept():
    outputs = Outputs("evaluate", overwrite=False)
    outputs.claim([FILE])
    with pytest.raises(ValueError, match="--overwrite"), outputs.writing(FILE) as path:
        path.write_text("result")
        FILE.write_text("mine")
    assert FILE.read_text() == "mine"
    assert os.listdir("out") == ["scores.txt"]


def test_inputs_and_folders_are_kept_even_with_overwrite():
    write("one")
    outputs = Outputs("evaluate", overwrite=True)
    with pytest.raises(ValueError, match="overwrite the input"):
        outputs.claim([FILE], inputs=[FILE.resolve()])
    with pytest.raises(ValueError, match="it is a folder"):
        outputs.claim([FILE.parent])
    with pytest.raises(ValueError, match="is not a folder"):
        outputs.claim([FILE / "deeper" / "a.txt"])


def test_the_record_moves_with_its_folder_and_gives_nothing_away(tmp_path):
    write("one", tmp_path / FILE)
    record = Path("out", RECORD_NAME).read_text()
    assert "scores" not in record and os.sep not in record
    shutil.copytree("out", "copy")
    assert is_current("r", Path("copy/scores.txt"))


def test_a_kill_while_recording_or_just_after_loses_nothing():
    write("one", recipe="a")
    never_landed = _record.Entry("evaluate", _record.name_checksum(FILE), "0", "b")
    _record.add_entry(FILE.parent, never_landed)
    with Path("out", RECORD_NAME).open("ab") as record:
        record.write(b"\nevaluate 12\0\xff")
    assert is_current("a") and not is_current("b")
    write("two", recipe="b")
    assert is_current("b")


def test_runs_share_a_folder():
    paths = [Path(f"out/{index}.txt") for index in range(60)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda path: write(path.name, path), paths))
    assert all(is_current("r", path) for path in paths)

    slow = Outputs("evaluate", overwrite=False)
    slow.claim([FILE])
    write("from a run that started later")
    with slow.writing(FILE) as partial:
        partial.write_text("last")
    assert FILE.read_text() == "last"


def test_the_record_does_not_grow_for_ever(monkeypatch):
    monkeypatch.setattr(_record, "_MAX_OUTDATED_LINES", 5)
    write("once", Path("out/other.txt"))
    for index in range(40):
        write(str(index))
    assert len(Path("out", RECORD_NAME).read_text().splitlines()) < 12
    assert is_current("r") and is_current("r", Path("out/other.txt"))


def test_discard_removes_an_earlier_result():
    write("one")
    Outputs("evaluate", overwrite=False).discard([FILE, Path("out/absent.txt")])
    assert not FILE.exists()


def test_errors_name_the_output():
    outputs = Outputs("evaluate", overwrite=False)
    with pytest.raises(ValueError, match=r"scores\.txt"), outputs.writing(FILE) as path:
        raise ValueError(f"Cannot write {path}.")
