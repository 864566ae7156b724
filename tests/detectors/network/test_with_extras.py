"""Training, the graphs and the trunks. `make test-networks` runs these."""

import multiprocessing
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, special
from sklearn.base import clone

import sedge
from sedge.cli import main
from sedge.detectors._network import _weights
from sedge.detectors._network._catalogue import ARCHITECTURES, MOBILENET
from sedge.detectors._network._examples import Example, merge_annotations
from sedge.detectors._network._runner import Runner
from sedge.detectors._network._tiles import graph_input

pytestmark = pytest.mark.networks


@pytest.fixture(scope="module")
def few(scenes):
    return [image[:64, :80] for image in scenes[0][:3]], [
        labels[:64, :80] for labels in scenes[1][:3]
    ]


@pytest.fixture(scope="module")
def stored(scenes, tmp_path_factory):
    """The file of a network that has learned to outline every disc."""
    path = tmp_path_factory.mktemp("network") / "discs.npz"
    model = sedge.NetworkEdgeDetector(
        init=None, n_steps=40, batch_size=1, crop_size=224, random_state=0
    )
    sedge.save(model.fit(scenes[0][:4], scenes[1][:4]), path)
    return path


@pytest.mark.parametrize("architecture", ARCHITECTURES.values(), ids=ARCHITECTURES)
def test_a_shipped_graph_computes_what_pytorch_does(architecture, photo, monkeypatch):
    """If this fails after a change to an architecture, run tools/export_networks.py."""
    import torch

    from sedge.detectors._network._torch._networks import build_network
    from sedge.detectors._network._torch._training import network_weights

    torch.manual_seed(0)
    network = build_network(architecture.name).eval()
    for name, tensor in network.state_dict().items():
        if tensor.ndim == 4 and architecture.is_in_trunk(name):
            torch.nn.init.kaiming_normal_(tensor, a=0.7)
        elif name.startswith(("sides", "dinov2.embeddings")):
            tensor.normal_(std=0.1)
    weights = network_weights(network)
    for name, shape in architecture.weight_shapes().items():
        assert list(weights[name].shape) == shape

    monkeypatch.setattr(
        "sedge.detectors._network._runner.read_trunks", lambda *_: weights
    )
    image = photo[:61, :75]
    found = Runner(architecture, _weights.Changes({}, {})).run(
        image, slice(None), 1, None
    )
    margin = architecture.margin
    planes = torch.from_numpy(graph_input(image, architecture.period, margin))
    with torch.no_grad():
        expected = network(planes)[0, :, margin:, margin:]
    assert found[0].std() > 1e-3
    assert_allclose(found, expected[:, :61, :75], atol=1e-4)


def test_the_balanced_loss_is_the_papers():
    import torch

    from sedge.detectors._network._torch._networks import balanced_losses

    rng = np.random.default_rng(0)
    logits = rng.normal(size=(2, 6, 9, 9))
    is_edge = rng.random((2, 1, 9, 9)) < 0.2
    is_edge[1] = False  # A crop with no edge must still count.
    known = rng.random(is_edge.shape) < 0.8
    beta = (known & ~is_edge).sum() / known.sum()
    p = special.expit(logits)
    terms = known * np.where(is_edge, beta * np.log(p), (1 - beta) * np.log(1 - p))
    found = balanced_losses(*(torch.tensor(1.0 * a) for a in (logits, is_edge, known)))
    assert_allclose(found, -terms.mean(axis=(0, 2, 3)))


@pytest.mark.parametrize("is_deep", [True, False])
def test_only_deep_supervision_trains_a_side_that_the_fusion_leaves_out(is_deep):
    import torch

    from sedge.detectors._network._torch._networks import Batch, build_network

    network = build_network("hed-mobilenetv3", deep_supervision=is_deep)
    network.fusion.weight.data[0, 0] = 0
    images, known = torch.rand(1, 3, 32, 32), torch.ones(1, 1, 32, 32)
    network.loss(Batch(images, torch.eye(32)[None, None], known, None)).backward()
    assert network.sides[0].weight.grad.any() == is_deep


@pytest.mark.parametrize("has_tokens", [False, True])
def test_a_crop_keeps_its_target_and_its_tokens_in_place(has_tokens, scenes):
    from sedge.detectors._network._torch._crops import Augmentation, draw_batch

    regions = np.kron(
        np.random.default_rng(0).integers(0, 2, (9, 30)), np.ones((14, 14))
    )
    image = np.dstack([regions] * 3).astype(np.float32)
    tokens = image[::14, ::14].astype(np.float16) if has_tokens else None
    example = Example(image, merge_annotations([sedge.Regions(regions)]), tokens)
    rng = np.random.default_rng(0)
    batch = draw_batch([example] * 6, 98, 14, Augmentation(180, False, False), rng)
    for crop, shares in zip(batch.images.numpy(), batch.shares.numpy(), strict=True):
        slope = ndimage.gaussian_gradient_magnitude(crop[0], 0.7)
        assert np.corrcoef(slope.ravel(), shares.ravel())[0, 1] > 0.85
    if has_tokens:
        assert_array_equal(batch.tokens, batch.images[:, :, 7::14, 7::14])


@pytest.mark.parametrize("ground", [0.0, 1.0])
def test_veils_stay_in_range_and_leave_edges_visible(ground):
    import torch

    from sedge.detectors._network._torch._veils import veil

    crop = torch.full((3, 64, 64), ground)
    crop[:, :, 48:] = 1 - ground
    rng = np.random.default_rng(0)
    veiled = torch.stack([veil(crop, rng) for _ in range(200)]).numpy()
    assert 0 <= veiled.min() <= veiled.max() <= 1
    is_stained = veiled[..., :48].std(axis=(1, 2, 3)) > 0.01
    assert 0.3 < is_stained.mean() < 0.6
    steps = (veiled[..., 48] - veiled[..., 47]).mean(axis=(1, 2))
    assert np.abs(steps).min() > 0.2
    # Only a dark field may be shown as its negative.
    assert np.any(np.sign(steps) != 1 - 2 * ground) == (ground == 0)


def test_crops_come_evenly_from_the_images_that_have_labels():
    from sedge.detectors._network._torch._training import Settings, _batches

    def example(side, tone, known):
        labels = np.full((side, side, 2), known, np.uint8)
        return Example(np.full((side, side, 3), tone, np.float32), labels)

    model = sedge.NetworkEdgeDetector(
        n_steps=50, crop_size=33, degrade=False, veil=False
    )
    batches = _batches(
        [example(40, 0, 255), example(400, 1, 255), example(400, 0.5, 0)],
        ARCHITECTURES["net-mobilenetv3"],
        Settings(**model._checked_settings()),
        np.random.default_rng(0),
    )
    crops = np.concatenate([batch.images for batch in batches])
    assert crops.shape == (200, 3, 48, 48)
    tones = crops.mean(axis=(1, 2, 3)).round(2)
    assert set(tones) == {0, 1}
    assert 0.4 < tones.mean() < 0.6


def test_fitting_learns_which_edges_the_user_means(stored):
    # Bright and dark squares on grey, of which only the bright ones are labelled.
    cells = np.zeros((9, 9), int)
    cells[1::2, 1::2] = np.random.default_rng(0).choice([-1, 1], (4, 4))
    squares = np.kron(cells, np.ones((20, 20), int))
    image, labels = np.uint8(128 + 90 * squares), np.uint8(squares == 1)
    model = sedge.NetworkEdgeDetector(
        init=stored, n_steps=25, batch_size=2, random_state=0
    )
    before = sedge.load(stored).score([image.T], [labels.T])
    assert model.fit([image], [labels]).score([image.T], [labels.T]) > before + 0.1


def test_a_fit_through_veils_finds_no_edge_in_a_plain_image(scenes):
    model = sedge.NetworkEdgeDetector(n_steps=150, random_state=0)
    model.fit(scenes[0][:4], scenes[1][:4])
    for tone in 0, 120, 255:
        assert model.detect(np.full((40, 47, 3), tone, np.uint8)).max() < 0.05
    assert model.score(scenes[0][4:], scenes[1][4:]) > 0.9


def test_init_is_where_a_fit_starts(few, stored):
    start = sedge.load(stored)
    for init in stored, None:
        model = sedge.NetworkEdgeDetector(
            init=init, n_steps=1, batch_size=1, learning_rate=1e-9
        )
        found = clone(model).fit(*few).weight_steps_["decoder.logits.weight"]
        is_kept = np.array_equal(found, start.weight_steps_["decoder.logits.weight"])
        assert is_kept == (init is not None)


def test_a_default_fit_starts_from_the_shipped_network(few):
    shipped = sedge.load_pretrained("net")
    name = "decoder.logits.weight"
    for model in sedge.NetworkEdgeDetector(), clone(shipped):
        model.set_params(n_steps=1, batch_size=1, learning_rate=1e-9).fit(*few)
        assert_array_equal(model.weight_steps_[name], shipped.weight_steps_[name])


def test_a_fit_leaves_pytorchs_settings_alone_and_shows_progress(few, capsys):
    import torch

    before = torch.get_rng_state(), torch.get_num_threads()
    with torch.no_grad():
        sedge.NetworkEdgeDetector(n_steps=1, batch_size=1, verbose=True).fit(*few)
    assert torch.equal(torch.get_rng_state(), before[0])
    assert torch.get_num_threads() == before[1]
    assert "Training" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [({"learning_rate": 1e9}, "diverged"), ({"device": "abacus"}, "device='abacus'")],
)
def test_a_fit_that_cannot_work_says_why(parameters, cause, few):
    with pytest.raises(ValueError, match=cause):
        sedge.NetworkEdgeDetector(n_steps=5, batch_size=1, **parameters).fit(*few)


def test_a_frozen_trunk_is_run_once_and_not_stored(few, tmp_path):
    model = sedge.NetworkEdgeDetector(
        "dinov2-base", init=None, n_steps=2, batch_size=1, memory=str(tmp_path)
    )
    model.fit(few[0][:2], few[1][:2])
    assert not any(name.startswith("dinov2") for name in model.weight_steps_)
    assert len(list(tmp_path.rglob("output.pkl"))) == 4  # Each image, both ways.


def test_heds_map_is_the_fusion_of_its_sides(photo):
    model = sedge.load_pretrained("hed")
    sides = model.detect_sides(photo)
    assert (sides.shape, sides.dtype) == ((*photo.shape[:2], 6), np.float32)
    fused = np.interp(sides[..., 5], *model.calibration_)
    assert_allclose(model.detect(photo), fused, atol=1e-3)
    logits = special.logit(sides.astype(float))
    weights = _weights.apply_changes(model._changes(), {})["fusion.weight"].ravel()
    assert_allclose(special.expit(logits[..., :5] @ weights), sides[..., 5], atol=1e-3)
    # The last side is enlarged 16 times, so most of its logits lie on straight lines.
    bends = np.abs(np.diff(logits, 2, axis=1)) > 1e-3
    assert bends[..., 0].mean() > 0.5 > 0.2 > bends[..., 4].mean()


def test_a_fit_has_several_scales_only_on_request(few):
    default = sedge.NetworkEdgeDetector(init="net", n_steps=1)
    assert not default.fit(*few).multiscale_
    twin = clone(sedge.load_pretrained("net")).set_params(n_steps=1)
    assert twin.fit(*few).multiscale_


def test_a_network_on_another_trunk_hands_on_the_part_that_they_share(few):
    start = sedge.load_pretrained("net-fast")
    model = sedge.NetworkEdgeDetector(
        "dinov2-base", init="net-fast", n_steps=1, batch_size=1, learning_rate=1e-9
    )
    model.fit(few[0][:2], few[1][:2])
    name = "mobilenet.conv_stem.weight"
    assert_array_equal(model.weight_steps_[name], start.weight_steps_[name])


@pytest.mark.parametrize("name", ["net-fast", "net", "net-large", "hed"])
def test_a_shipped_network_draws_no_frame_around_a_plain_image(name):
    model = sedge.load_pretrained(name)
    for tone in 0, 255:
        assert model.detect(np.full((90, 120, 3), tone, np.uint8)).max() < 0.05


def test_a_shipped_network_smooths_noise_and_leaves_a_clean_photograph(photo):
    model = sedge.load_pretrained("net-fast")
    plain = sedge.load_pretrained("net-fast").set_params(denoise=False)
    noise = np.random.default_rng(0).normal(0, 20, photo.shape)
    noisy = np.uint8(np.clip(photo + noise, 0, 255))
    assert_array_equal(model.detect(photo), plain.detect(photo))
    assert np.abs(model.detect(noisy) - plain.detect(noisy)).max() > 0.05


def test_tiles_give_nearly_the_whole_images_map(stored, photo, monkeypatch):
    image = np.pad(photo, [(0, 300), (0, 300), (0, 0)], "symmetric")
    whole = sedge.load(stored).detect(image)
    small = ARCHITECTURES["net-mobilenetv3"]._replace(tile_side=320)
    monkeypatch.setitem(ARCHITECTURES, small.name, small)
    tiled = sedge.load(stored).detect(image)
    assert 0.9 < np.corrcoef(whole.ravel(), tiled.ravel())[0, 1] < 1


def test_a_trunk_comes_from_the_users_folder_and_is_checked(stored, photo, tmp_path):
    def detect():
        model = sedge.load(stored).set_params(trunk_folder=tmp_path)
        return model.detect(photo)

    with pytest.raises(FileNotFoundError, match="hf download timm/mobilenetv3"):
        detect()
    file = tmp_path / MOBILENET.repository / "model.safetensors"
    file.parent.mkdir(parents=True)
    shutil.copyfile(_weights._find_trunk(MOBILENET, None), file)
    assert_array_equal(detect(), sedge.load(stored).detect(photo))
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(ValueError, match="SHA-256"):
        detect()


def test_a_failed_download_names_the_remedy(stored, photo, monkeypatch):
    def fail(*arguments):
        raise RuntimeError("no route")

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", fail)
    with pytest.raises(OSError, match=r"no route.*trunk_folder"):
        sedge.load(stored).detect(photo)


def test_the_commands_refit_a_network_and_run_it(
    stored, few, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    for folder, arrays in zip(("images", "labels"), few, strict=True):
        (tmp_path / folder).mkdir()
        for index, array in enumerate(arrays):
            np.save(f"{folder}/{index}.npy", array)
    train = "train images labels -o own.npz --n-steps 1 --kind regions"
    assert main([*train.split(), "--init", str(stored)]) == 0
    assert sedge.load("own.npz").init == str(stored)
    detect = ["detect", "images/0.npy", "-m", "own.npz", "-o", "edges.png"]
    assert main([*detect, "--trunk-folder", "nowhere"]) == 1
    assert "nowhere" in capsys.readouterr().err
    assert main(detect) == 0


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_network_with_threads_works_after_a_fork(photo):
    if "fork" not in multiprocessing.get_all_start_methods():
        pytest.skip("this platform cannot fork")
    model, image = sedge.load_pretrained("net-fast"), photo[:64, :64]
    expected = model.set_params(n_jobs=2).detect(image)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_array_equal(model.detect(image), expected)
    )
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0
    assert_array_equal(model.detect(image), expected)
