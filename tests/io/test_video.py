import sys
import tracemalloc
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sedge
from sedge import io
from sedge.cli import main

av = pytest.importorskip("av")

RAMP = np.broadcast_to(np.linspace(0, 255, 64).round()[:, None], (32, 64, 3)).astype(
    "u1"
)


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def detector():
    return sedge.load_pretrained()


def film(
    name,
    frames,
    *,
    codec="libx264",
    layout="yuv444p",
    rate=30,
    milliseconds=None,
    turn=None,
    full_range=False,
    options=(("crf", "1"), ("preset", "ultrafast")),
    **settings,
):
    """Write a video with PyAV alone."""
    tick = 1 / Fraction(rate) if milliseconds is None else Fraction(1, 1000)
    with av.open(
        f"file:{name}", "w", container_options={"movflags": "faststart"}
    ) as out:
        stream = out.add_stream(codec, rate, dict(options), time_base=tick)
        context = stream.codec_context
        context.height, context.width = frames[0].shape[:2]
        context.pix_fmt = layout
        for key, value in {"color_range": 1 + full_range, **settings}.items():
            setattr(context, key, value)
        if turn:
            stream.set_display_rotation(*turn)
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame = frame.reformat(format=layout, dst_color_range=1 + full_range)
            frame.pts = index if milliseconds is None else milliseconds[index]
            frame.time_base = tick
            out.mux(stream.encode(frame))
        out.mux(stream.encode())
    return io.read_video(name)


def probe(name):
    """Return what PyAV alone finds in a file."""
    with av.open(name) as container:
        stream = container.streams.video[0]
        frames = list(container.decode(stream))
        return {
            "times": [frame.time for frame in frames],
            "rate": stream.average_rate,
            "size": (stream.codec_context.height, stream.codec_context.width),
            "rotation": frames[0].rotation,
            "aspect": stream.sample_aspect_ratio or 1,
        }


def detect(words):
    return main(["detect", *words.split()])


def test_tags_need_not_be_utf_8():
    film("a.mp4", [RAMP])
    content = Path("a.mp4").read_bytes()
    assert b"VideoHandler" in content
    Path("b.mp4").write_bytes(content.replace(b"VideoHandler", b"Vid\xe9oHandler"))
    assert_array_equal(*(list(io.read_video(name)) for name in ("a.mp4", "b.mp4")))


@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize(
    ("layout", "dtype"), [("yuv420p", "u1"), ("yuv420p10le", "u2"), ("yuv422p", "u1")]
)
def test_frames_span_the_full_range(layout, dtype, full_range):
    [frame] = film("a.mp4", [RAMP], layout=layout, full_range=full_range)
    assert frame.dtype == dtype
    assert_allclose(frame.pixels / np.iinfo(dtype).max, RAMP / 255, atol=0.012)


@pytest.mark.parametrize("suffix", io.VIDEO_OUTPUT_SUFFIXES)
@pytest.mark.parametrize("shape", [(32, 64), (31, 47)])
def test_rate_size_and_values_are_kept(suffix, shape):
    rate, picture = Fraction(30000, 1001), RAMP[: shape[0], : shape[1]]
    video = film("a.mp4", [picture] * 5, rate=rate)
    maps = [picture[..., 0] / 255 * gain for gain in (1, 0, 0.5, 0.7, 1)]
    io.write_video(f"b{suffix}", maps, like=video)
    found = probe(f"b{suffix}")
    assert found["size"] == shape
    assert found["rate"] == pytest.approx(rate, rel=1e-6)
    written = io.read_video(f"b{suffix}")
    assert_allclose(written.times, np.arange(5) / float(rate))
    values = [np.atleast_3d(frame.pixels)[..., 0] / 255 for frame in written]
    assert_allclose(values, maps, atol=0.002 if suffix == ".mkv" else 0.04)


@pytest.mark.parametrize("shape", [(32, 64), (32, 64, 3)])
@pytest.mark.parametrize("bits", [8, 16])
def test_matroska_is_lossless(shape, bits):
    frames = np.random.default_rng(0).integers(0, 2**bits, (2, *shape), f"u{bits // 8}")
    io.write_video("b.mkv", frames, like=film("a.mp4", [RAMP] * 2), bits=bits)
    assert_array_equal([frame.pixels for frame in io.read_video("b.mkv")], frames)


def test_grey_is_written_without_a_tint():
    shades = [np.full((32, 64), shade, float) for shade in (0, 0.4, 1.0)]
    io.write_video("b.mp4", shades, like=film("a.mp4", [RAMP] * 3))
    with av.open("b.mp4") as container:
        planes = np.array([frame.to_ndarray() for frame in container.decode()])
    assert_allclose(planes[:, 0, 0], [16, 104, 235], atol=1)
    assert (planes[:, 32:] == 128).all()


def test_colours_survive():
    colours = np.uint8([[200, 30, 30], [30, 200, 30], [30, 30, 200]])
    frames = [np.broadcast_to(colour, RAMP.shape) for colour in colours]
    io.write_video("b.mp4", frames, like=film("a.mp4", frames))
    assert_allclose([f.pixels[9, 9] for f in io.read_video("b.mp4")], colours, atol=4)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".webm"])
def test_a_varying_rate_is_kept(suffix):
    milliseconds = np.array([0, 33, 50, 210, 243, 900, 910])
    video = film("a.mkv", [RAMP] * 7, milliseconds=(500 + milliseconds).tolist())
    assert_allclose(video.times, milliseconds / 1000)
    io.write_video(f"b{suffix}", video, like=video)
    assert_allclose(probe(f"b{suffix}")["times"], milliseconds / 1000)
    with pytest.raises(ValueError, match="varies, which AVI cannot hold"):
        io.write_video("b.avi", video, like=video)


@pytest.mark.parametrize("name", ["a.mkv", "a.ts", "a.h264", "a.avi"])
def test_rounded_missing_and_reordered_times_become_the_stated_rate(name):
    video = film(name, [RAMP] * 9, options={"bf": "2"})
    assert_allclose(video.times, np.arange(9) / 30)
    io.write_video("b.mp4", video, like=video)
    assert probe("b.mp4")["rate"] == 30


@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_frames_are_upright_and_rotation_is_kept(photo, degrees, is_mirrored):
    stored, aspect = photo[:32, :48], Fraction(2)
    video = film(
        "a.mov", [stored], turn=(degrees, is_mirrored), sample_aspect_ratio=aspect
    )
    upright = np.rot90(stored, degrees // 90)[:, :: -1 if is_mirrored else 1]
    assert video.shape == upright.shape[:2]
    assert video.pixel_aspect == (1 / aspect if degrees % 180 else aspect)
    for name in "b.mp4", "b.avi":
        io.write_video(name, video, like=video)
        [frame] = written = io.read_video(name)
        assert np.abs(frame.pixels - upright.astype(int)).mean() < 6
        assert written.pixel_aspect == video.pixel_aspect
    assert probe("b.mp4") == probe("a.mov")
    assert probe("b.avi")["rotation"] == 0


def test_matroska_and_webm_cannot_state_a_pixel_aspect():
    video = film("a.mp4", [RAMP], sample_aspect_ratio=Fraction(3, 2))
    io.write_video("b.webm", video, like=video)
    assert probe("b.webm")["size"] == (32, 96)
    with pytest.warns(UserWarning, match="an aspect of 3/2"):
        io.write_video("b.mkv", video, like=video)


def test_interlaced_frames_lose_their_combs():
    frames = np.zeros((6, 64, 96, 3), np.uint8)
    for index, frame in enumerate(frames):
        for field in range(2):
            frame[field::2, 12 * index + 6 * field :][:, :16] = 255
    options = {"crf": "1", "x264-params": "tff=1"}
    video = film("a.ts", frames, layout="yuv420p", options=options)
    assert len(video) == 6
    for frame in list(video)[1:-1]:
        assert np.abs(np.diff(frame.pixels[4:-4].astype(int), axis=0)).mean() < 2


@pytest.mark.parametrize("name", ["a.ts", "a.mp4", "a.mkv"])
def test_an_interlaced_video_keeps_its_speed(name):
    video = film(name, [RAMP] * 6, layout="yuv420p", options={"x264-params": "tff=1"})
    assert_allclose(video.times, np.arange(6) / 30)
    io.write_video("b.mp4", [RAMP] * 6, like=video)
    assert probe("b.mp4")["rate"] == 30


def test_frames_that_change_size_keep_the_first():
    film("a.h264", [RAMP] * 2)
    film("b.h264", [RAMP[::2, ::2]] * 2)
    Path("c.h264").write_bytes(
        Path("a.h264").read_bytes() + Path("b.h264").read_bytes()
    )
    assert [frame.shape for frame in io.read_video("c.h264")] == [RAMP.shape] * 4


def flicker(maps):
    """Return the largest change of mean strength between frames, as a share."""
    means = [edges[:, :60].mean() for edges in maps]
    return np.abs(np.diff(np.log(means))).max()


def test_a_lamp_that_comes_into_view_changes_no_other_edge(photo, detector):
    frames = np.repeat([photo[:96, :160] // 3], 6, axis=0)
    frames[2:5, 20:70, 120:150] = 255
    video = film("a.mkv", frames, codec="ffv1", options={})
    assert flicker(detector.predict(frames)) > 0.1
    assert flicker(video.map(detector.detect)) < 0.001


def test_the_gain_of_the_camera_is_followed_at_once(photo, detector):
    gains = [0.8, 0.5, 0.8, 0.6, 0.4, 0.7]
    frames = [(gain * photo[:96, :160]).astype(np.uint8) for gain in gains]
    video = film("a.mkv", frames, codec="ffv1", options={})
    exposure = sedge.measure_exposure(frames)
    alike = [sedge.Raster(frame, exposure=exposure) for frame in frames]
    assert flicker(detector.predict(alike)) > 3 * flicker(video.map(detector.detect))


def test_a_long_video_is_levelled_scene_by_scene_and_slowly(photo):
    dark = photo[:48, :64] // 4
    lit = dark.copy()
    lit[10:30, 10:30] = 255
    video = film("a.mkv", [dark] * 50 + [lit] * 5, codec="ffv1", options={}, rate=5)
    whites = np.array([frame.exposure.brightest for frame in video])
    assert whites[0] <= dark.max() + 2
    assert (whites[50:] == 255).all()
    assert np.abs(np.diff(np.log(whites))).max() < 0.06


def test_memory_does_not_grow_with_the_length():
    video = film("a.mp4", [np.tile(RAMP, (4, 2, 1))] * 100)
    tracemalloc.start()
    try:
        maps = video.map(lambda frame: frame.pixels / 255, n_jobs=2)
        io.write_video("b.mp4", maps, like=video)
        assert tracemalloc.get_traced_memory()[1] < 12 * 8 * 128 * 128 * 3
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        ([], "like has 2 frames, but frames has 0"),
        ([RAMP] * 3, "frames has more"),
        ([RAMP, RAMP[1:]], r"frames\[1\] has shape"),
        ([RAMP, RAMP * 1.0], r"frames\[1\]"),
        ([RAMP[..., :2]] * 2, r"\(H, W\) or \(H, W, 3\)"),
    ],
)
def test_bad_frames_leave_the_earlier_file(frames, message):
    video = film("a.mp4", [RAMP] * 2)
    Path("b.mp4").write_text("earlier")
    with pytest.raises(ValueError, match=message):
        io.write_video("b.mp4", frames, like=video)
    assert Path("b.mp4").read_text() == "earlier"
    assert len(list(Path().iterdir())) == 2


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_file_that_is_cut_short_is_refused(name):
    noise = np.random.default_rng(0).integers(0, 256, (12, *RAMP.shape), np.uint8)
    film(name, noise, rate=5)
    Path(name).write_bytes(Path(name).read_bytes()[:40_000])
    with pytest.raises(ValueError, match=rf"{name}: it is (cut short|damaged).*ffmpeg"):
        io.read_video(name)


def test_other_files_are_refused():
    film("a.ts", [RAMP] * 3)
    Path("empty.mp4").touch()
    Path("list.mp4").write_text("ffconcat version 1.0\nfile a.ts\n")
    for name in "empty.mp4", "list.mp4":
        with pytest.raises(ValueError, match=f"{name}: it is damaged, or is no video"):
            io.read_video(name)
    with pytest.raises(FileNotFoundError):
        io.read_video("none.mp4")
    with pytest.raises(ValueError, match="32 x 64 pixels, and the limit is 100"):
        io.read_video("a.ts", max_pixels=100)


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_the_command_writes_what_python_returns(photo, detector, n_jobs):
    video = film("a.MP4", [photo[i : i + 64, :80] for i in range(5)], turn=(90,))
    maps = np.array([detector.detect(frame, nms=True) for frame in video])
    assert detect(f"a.MP4 -o e.mkv --nms --invert --bits 16 -j {n_jobs}") == 0
    written = [frame.pixels / 65535 for frame in io.read_video("e.mkv")]
    assert_allclose(written, 1 - maps, atol=1e-5)
    assert detect(f"a.MP4 -o e.tif --nms -j {n_jobs}") == 0
    assert_array_equal(list(io.read_pages("e.tif")), maps)


def test_videos_and_images_in_one_batch(capsys):
    Path("in").mkdir()
    film("in/a.mov", [RAMP] * 2)
    io.write_image("in/b.png", RAMP)
    assert detect("in/a.mov in/b.png -o out -m sobel") == 0
    assert detect("in/a.mov in/b.png -o out -m sobel --format webm") == 0
    names = {path.name for path in Path("out").glob("[ab].*")}
    assert names == {"a.mp4", "a.webm", "b.png"}
    assert detect("in -o other -m sobel") == 0
    assert "Skipped 1 video, which `sedge detect` takes only" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("a.mp4 -o e.png", "must be one of .mp4"),
        ("b.png -o e.mp4", "must be one of .png"),
        ("a.mp4 -o out --format png", "suits none of the inputs"),
        ("b.png -o out --format mp4", "suits none of the inputs"),
        ("a.mp4 -o e.mp4 --bits 16", "as .mkv 16"),
        ("a.mp4 -o e.mp4 --nodata 0", "is a video. Leave out --nodata"),
        ("a.mp4 -o a.mp4 --overwrite", "would overwrite the input"),
        ("a.mp4 b.png -o e.mp4", "must be a folder"),
    ],
)
def test_the_command_refuses(words, message, capsys):
    film("a.mp4", [RAMP])
    io.write_image("b.png", RAMP)
    assert detect(words) == 1
    assert message in capsys.readouterr().err
    assert len(list(Path().iterdir())) == 2


def test_the_missing_extra_is_named(monkeypatch, capsys):
    film("a.mp4", [RAMP])
    monkeypatch.setitem(sys.modules, "av", None)
    assert detect("a.mp4 -o e.mp4") == 1
    assert "scikit-sedge[video]" in capsys.readouterr().err
