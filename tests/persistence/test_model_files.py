import contextlib
import io
import json
import pickle
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import sedge
from sedge._storage import _model_file
from sedge._storage._model_file import pretrained_names


@pytest.fixture(scope="module")
def model(scenes):
    return sedge.StructuredEdgeDetector(2, n_patches=1500, random_state=0).fit(*scenes)


@pytest.fixture(scope="module")
def saved(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "model.npz"
    sedge.save(model, path)
    return path


def rewritten(path, member, change):
    """Copy a model file with one member's bytes changed."""
    copy = path.with_name("changed.npz")
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(copy, "w") as new:
        for name in old.namelist():
            new.writestr(
                name, change(old.read(name)) if name == member else old.read(name)
            )
    return copy


def as_bytes(array, **options):
    file = io.BytesIO()
    np.save(file, array, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model,
        lambda model: sedge.Multiscale(sedge.Prefit(model), np.array([1, 2.0])).fit(
            [], []
        ),
    ],
)
def test_round_trip(model, photo, tmp_path, wrap):
    model = wrap(model)
    sedge.save(model, tmp_path / "model.npz")
    loaded = sedge.load(tmp_path / "model.npz")
    assert repr(loaded) == repr(model)
    assert_array_equal(loaded.detect(photo), model.detect(photo))


def test_unfitted_model_and_random_state_are_stored(tmp_path):
    random = np.random.RandomState(3)
    sedge.save(sedge.StructuredForest(random_state=random), tmp_path / "model.npz")
    assert sedge.load(tmp_path / "model.npz").random_state.rand() == random.rand()


def test_foreign_objects_are_refused_and_leave_the_old_file(model, tmp_path):
    path = tmp_path / "model.npz"
    path.write_bytes(b"old")
    for foreign in (make_pipeline(model), sedge.Multiscale(make_pipeline(model))):
        with pytest.raises(TypeError, match="pickle or joblib"):
            sedge.save(foreign, path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.999])
def test_cut_off_file_is_refused(saved, tmp_path, share):
    content = saved.read_bytes()
    (tmp_path / "cut.npz").write_bytes(content[: int(share * len(content))])
    with pytest.raises(ValueError, match=r"Cannot load .*cut\.npz"):
        sedge.load(tmp_path / "cut.npz")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"format_version": 2', b'"format_version": 3', "upgrade sedge"),
        (b"StructuredEdgeDetector", b"load_pretrained", "not an estimator"),
        (b"StructuredEdgeDetector", b"os.system", "not an estimator"),
        (b'"stride"', b'"detect"', "parameters"),
        (b'"roots_"', b'"stems_"', "roots_"),
        (b"model.roots_.npy", b"model.nodes_.npy", "nodes_"),
        (b'"depth_channel_": null', b'"depth_channel_": 7', "depth"),
    ],
)
def test_changed_description_is_refused(saved, old, new, message):
    changed = rewritten(saved, "model.json", lambda text: text.replace(old, new))
    with pytest.raises(ValueError, match=message):
        sedge.load(changed)


def test_child_out_of_range_is_refused_by_load_and_pickle(model, saved):
    nodes = model.nodes_.copy()
    nodes[0, 2] = len(nodes)
    with pytest.raises(ValueError, match="child or leaf index is out of range"):
        sedge.load(rewritten(saved, "model.nodes_.npy", lambda _: as_bytes(nodes)))
    broken = sedge.load(saved)
    broken.nodes_ = nodes
    with pytest.raises(ValueError, match="out of range"):
        pickle.loads(pickle.dumps(broken))
    with pytest.raises(ValueError, match="out of range"):
        broken.detect(np.zeros((4, 4)))


def test_pickled_array_is_not_run(saved, tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    payload = as_bytes(np.array([Touch()]), allow_pickle=True)
    with pytest.raises(ValueError, match="object"):
        sedge.load(rewritten(saved, "model.nodes_.npy", lambda _: payload))
    assert not (tmp_path / "ran").exists()


def test_huge_arrays_are_refused_before_they_are_allocated(saved):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<i4", "fortran_order": False, "shape": (10**8, 3)}
    )
    changed = rewritten(saved, "model.nodes_.npy", lambda _: header.getvalue())
    tracemalloc.start()
    with pytest.raises(ValueError, match="declares"):
        sedge.load(changed)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6
    with pytest.raises(ValueError, match="max_bytes"):
        sedge.load(saved, max_bytes=1000)


def test_foreign_byte_order_loads(model, saved, photo):
    swapped = as_bytes(np.asfortranarray(model.nodes_.astype(">i4")))
    loaded = sedge.load(rewritten(saved, "model.nodes_.npy", lambda _: swapped))
    assert_array_equal(loaded.detect(photo), model.detect(photo))


@given(st.data())
def test_damaged_file_is_refused_or_harmless(saved, photo, data):
    def damage(content):
        content = bytearray(content)
        for _ in range(data.draw(st.integers(1, 3))):
            at = data.draw(st.integers(0, len(content) - 1))
            content[at] = data.draw(st.integers(0, 255))
        return bytes(content)

    with zipfile.ZipFile(saved) as archive:
        member = data.draw(st.sampled_from([None, *archive.namelist()]))
    changed = rewritten(saved, member, damage)
    if member is None:
        changed.write_bytes(damage(saved.read_bytes()))
    with contextlib.suppress(ValueError):
        edges = sedge.load(changed).detect(photo[:40, :40])
        assert 0 <= edges.min() <= edges.max() <= 1


def test_description_is_plain_json_beside_plain_arrays(saved):
    with np.load(saved, allow_pickle=False) as archive:
        assert json.loads(archive["model.json"])["format_version"] == 2
        assert archive["model.nodes_"].dtype == np.int32


def test_shipped_models_are_small():
    folder = Path(sedge.__file__).parent / "models"
    sizes = {
        name: (folder / f"{name}.npz").stat().st_size for name in pretrained_names()
    }
    assert max(sizes["se"], sizes["sketch-tokens"]) <= 10e6
    assert sum(sizes.values()) < 35e6


def test_unknown_pretrained_name_lists_the_known():
    with pytest.raises(ValueError, match="'se'"):
        sedge.load_pretrained("unknown")


def test_save_writes_only_what_load_takes(saved, tmp_path):
    model = sedge.load(saved)
    model.note = "left out"
    sedge.save(model, tmp_path / "model.npz")
    assert (tmp_path / "model.npz").read_bytes() == saved.read_bytes()


def test_shipped_models_share_arrays_and_saved_ones_are_whole(
    model, scenes, photo, tmp_path, monkeypatch
):
    package = tmp_path / "models"
    package.mkdir()
    monkeypatch.setattr(_model_file, "_MODELS", package)
    sedge.save(model, package / "forest.npz")
    wrapped = sedge.Multiscale(model, [1, 0.5])
    _model_file.save_shipped(wrapped, package / "wrapped.npz", shares_with="forest")
    assert "model.detector.nodes_" not in np.load(package / "wrapped.npz").files
    sedge.save(sedge.load_pretrained("wrapped"), tmp_path / "mine.npz")

    (tmp_path / "copy.npz").write_bytes((package / "wrapped.npz").read_bytes())
    with pytest.raises(ValueError, match="copied out of the package"):
        sedge.load(tmp_path / "copy.npz")

    refitted = clone(model).set_params(random_state=1).fit(*scenes)
    sedge.save(refitted, package / "forest.npz")
    with pytest.raises(ValueError, match="another 'forest'"):
        sedge.load_pretrained("wrapped")
    mine = sedge.load(tmp_path / "mine.npz")
    assert_array_equal(mine.detect(photo), wrapped.detect(photo))
