import os

import pytest

from sedge import io


@pytest.fixture
def folder(tmp_path):
    def make(name, *files):
        for file in files:
            (tmp_path / name / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name / file).touch()
        return tmp_path / name

    return make


def names(pairs):
    return [tuple(path.name for path in pair) for pair in pairs]


def test_junk_is_skipped(folder):
    junk = [
        "Thumbs.db",
        ".DS_Store",
        "._a.jpg",
        "notes.txt",
        "__MACOSX/a.jpg",
        ".git/a.png",
    ]
    root = folder("x", "b c.TIFF", "a.JPG", "細胞.png", "d.png/e.png", *junk)
    assert [path.name for path in io.list_files(root)] == [
        "a.JPG",
        "b c.TIFF",
        "細胞.png",
    ]
    assert len(io.list_files(root, recursive=True)) == 4


def test_a_folder_without_images(folder, tmp_path):
    with pytest.raises(ValueError, match=r"subfolder \(test, train\)"):
        io.list_files(folder("x", "train/a.png", "test/b.png"))
    with pytest.raises(FileNotFoundError, match="nowhere"):
        io.list_files(tmp_path / "nowhere")


def test_pairs_ignore_extension_case_and_unicode_form(folder):
    images = folder("x", "caf\u00e9.jpg", "Scan.1.TIF", "Scan.2.TIF")
    labels = folder("y", "cafe\u0301.png", "scan.2.mat", "scan.1.png")
    assert names(io.pair_files(images, labels)) == [
        ("Scan.1.TIF", "scan.1.png"),
        ("Scan.2.TIF", "scan.2.mat"),
        ("caf\u00e9.jpg", "cafe\u0301.png"),
    ]


@pytest.mark.parametrize("image", ["{}.jpg", "img_{}.jpg", "{}_training.tif"])
@pytest.mark.parametrize("label", ["{}_mask.png", "gt-{}.png", "{}_manual1.gif"])
def test_words_that_every_name_shares_do_not_count(folder, image, label):
    keys = ["1", "10", "11"]
    pairs = io.pair_files(
        folder("x", *map(image.format, keys)), folder("y", *map(label.format, keys))
    )
    assert set(names(pairs)) == {(image.format(key), label.format(key)) for key in keys}


def test_one_folder_may_add_words_to_those_that_both_share(folder):
    images = folder("x", "well_1.tif", "well_2.tif")
    labels = folder("y", "well_1_cp_masks.png", "well_2_cp_masks.png")
    pairs = [(f"well_{n}.tif", f"well_{n}_cp_masks.png") for n in (1, 2)]
    assert names(io.pair_files(images, labels)) == pairs
    assert names(io.pair_files(labels, images)) == [pair[::-1] for pair in pairs]
    with pytest.raises(ValueError, match="no partner"):
        io.pair_files(folder("z", "well_1_dapi.tif", "well_2_dapi.tif"), labels)


def test_other_subjects_with_the_same_numbering_do_not_pair(folder):
    with pytest.raises(ValueError, match="no partner"):
        io.pair_files(
            folder("x", "p1_0.png", "p1_1.png"), folder("y", "p2_0.png", "p2_1.png")
        )


def test_files_without_a_partner_are_named(folder):
    images, labels = folder("x", "a.jpg", "b.jpg"), folder("y", "a.png")
    with pytest.raises(ValueError, match=r"1 file has no partner.*b\.jpg"):
        io.pair_files(images, labels)
    with pytest.raises(ValueError, match=r"1 file has no partner.*b\.jpg"):
        io.pair_files(labels, images)
    assert names(io.pair_files(labels, images, allow_extra=True)) == [
        ("a.png", "a.jpg")
    ]
    assert names(io.pair_files(labels / "a.png", images)) == [("a.png", "a.jpg")]
    assert names(io.pair_files(images / "b.jpg", labels / "a.png")) == [
        ("b.jpg", "a.png")
    ]


def test_ambiguous_pairs_are_refused(folder):
    images = folder("x", "a.jpg")
    with pytest.raises(ValueError, match="share a name"):
        io.pair_files(images, folder("y", "a.png", "a.mat"))
    with pytest.raises(ValueError, match="both sides"):
        io.pair_files(images, images)


def test_a_scan_accounts_for_everything_but_junk(folder):
    root = folder("x", "a.png", "film.mp4", "Thumbs.db", ".hidden", "more/b.png")
    assert io.scan_folder(root) == io.FolderContents(
        [root / "a.png"], [root / "film.mp4"], [root / "more"], []
    )


@pytest.mark.skipif(os.name == "nt", reason="making links takes a privilege")
def test_linked_folders_are_followed_once(folder):
    root, elsewhere = folder("x", "own/a.png"), folder("y", "b.png")
    folder("neighbour", "c.png")
    links = {"again": "own", "linked": elsewhere, "own/up": "../..", "lost": "nowhere"}
    for name, target in links.items():
        (root / name).symlink_to(target)
    found = io.scan_folder(root, recursive=True)
    assert found.images == [root / "linked/b.png", root / "own/a.png"]
    assert found.unreadable == [root / "lost"]


def test_an_unreadable_subfolder_is_reported(folder, monkeypatch):
    root, scandir = folder("x", "locked/a.png", "open/b.png"), os.scandir

    def guarded(path):
        if path == root / "locked":
            raise PermissionError(path)
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", guarded)
        found = io.scan_folder(root, recursive=True)
        with pytest.raises(ValueError, match=r"Cannot open.*locked"):
            io.list_files(root, recursive=True)
    assert found.images == [root / "open/b.png"]
    assert found.unreadable == [root / "locked"]


@pytest.mark.parametrize("label", ["right_{}.png", "2_{}.png"])
def test_two_named_subjects_do_not_pair(folder, label):
    images = folder("x", "left_7.png", "left_8.png")
    with pytest.raises(ValueError, match="no partner"):
        io.pair_files(images, folder("y", *map(label.format, "78")))
