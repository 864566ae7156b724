"""Polygons as labels and as results, in any coordinate system."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from sedge import Boundaries, Objects, io
from sedge.curves import trace_lines
from sedge.datasets import load_folder
from sedge.segmentation import measure_objects

shapely = pytest.importorskip("shapely")
pyogrio = pytest.importorskip("pyogrio")
rasterio = pytest.importorskip("rasterio")
warp = pytest.importorskip("rasterio.warp")

UTM, WEST, NORTH = "EPSG:32632", 512_000, 6_247_000
OWN_SYSTEM = "+proj=laea +lat_0=3 +lon_0=11 +x_0=1000 +ellps=GRS80 +units=m"
IDS = np.zeros((40, 60), np.uint8)
IDS[5:30, 5:25], IDS[5:20, 25:50], IDS[10:15, 10:15] = 1, 2, 3
# In the file the smallest comes first, and must still be in front.
BOXES = shapely.box([10, 5, 25], [10, 5, 5], [15, 25, 50], [15, 30, 20])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def save_image(path="a.tif", system=UTM, west=WEST, skew=0):
    transform = rasterio.Affine(10, skew, west, skew, -10, NORTH)
    place = {"crs": system, "transform": transform, "height": 40, "width": 60}
    with rasterio.open(path, "w", count=1, dtype="uint8", **place) as file:
        file.write(IDS, 1)
    return path


def save_shapes(path, shapes=BOXES, system=UTM, **options):
    def place(points):
        x, y = (points * [10, -10] + [WEST, NORTH]).T
        return np.column_stack(warp.transform(UTM, system, x, y))

    packed = shapely.to_wkb(shapely.transform(shapes, place))
    pyogrio.raw.write(
        path, packed, [], [], geometry_type="Unknown", crs=system, **options
    )
    return path


def read_shapes(path):
    about, _, packed, columns = pyogrio.raw.read(path)
    table = dict(zip(about["fields"], columns, strict=True))
    return shapely.from_wkb(packed), table, about["crs"]


@pytest.mark.parametrize(
    ("name", "system"),
    [
        ("b.gpkg", UTM),
        ("b.shp", "EPSG:3035"),
        ("b.geojson", "EPSG:4326"),
        ("b.fgb", "EPSG:3857"),
    ],
)
def test_polygons_in_any_system_are_labels(name, system):
    objects = io.read_objects(save_shapes(name, system=system), image=save_image())
    assert_array_equal(objects.labels, IDS)
    assert objects.unlabelled is None
    objects = io.read_objects(name, image="a.tif", unlabelled=0)
    assert_array_equal(objects.unlabelled, IDS == 0)


def test_an_empty_part_hides_no_polygon():
    parts = [shapely.Polygon(), BOXES[0]]
    shapes = save_shapes("b.gpkg", [shapely.multipolygons(parts), *BOXES[1:]])
    assert_array_equal(io.read_objects(shapes, image=save_image()).labels, IDS)


def test_a_column_of_half_floats_is_written():
    io.write_polygons("b.gpkg", IDS, table={"score": np.float16([0.5, 1, 2])})
    assert_array_equal(read_shapes("b.gpkg")[1]["score"], [0.5, 1, 2])


def test_one_file_labels_every_tile_that_it_lies_on(folder):
    (folder / "tiles").mkdir()
    for name, shift in ("a", 0), ("b", 300), ("c", 9000):
        save_image(f"tiles/{name}.tif", west=WEST + shift)
    X, y = load_folder(
        "tiles", save_shapes("b.gpkg"), kind="objects", skip_unlabelled=True
    )
    assert [path.name for path in X.skipped] == ["c.tif"]
    assert_array_equal(y[0][0].labels, IDS)
    assert_array_equal(y[1][0].labels[:, :30] > 0, IDS[:, 30:] > 0)
    with pytest.raises(ValueError, match=r"No shape of b\.gpkg lies on"):
        load_folder("tiles/c.tif", "b.gpkg")


@pytest.mark.parametrize(
    ("parcel", "n_pixels"),
    [
        (shapely.box(50, 25, 60, 35), 0),  # it ends at the seam
        (shapely.box(50, 25, 60.2, 35), 0),  # or short of a pixel's centre
        (shapely.Polygon([(52, 3), (52, -9), (64, -9)]), 0),  # or passes the corner
        (shapely.box(50, 25, 61, 28), 3),
    ],
)
def test_a_parcel_may_graze_the_next_tile(folder, parcel, n_pixels):
    (folder / "tiles").mkdir()
    save_image("tiles/a.tif")
    save_image("tiles/b.tif", west=WEST + 600)
    shapes = save_shapes("b.gpkg", [*BOXES, parcel])
    X, y = load_folder("tiles", shapes, kind="objects", skip_unlabelled=True)
    assert [path.name for path in X.skipped] == ([] if n_pixels else ["b.tif"])
    assert sum(np.count_nonzero(each.labels) for [each] in list(y)[1:]) == n_pixels


def test_lines_are_boundaries_and_layers_are_chosen():
    save_shapes("b.gpkg", layer="fields")
    save_shapes("b.gpkg", [shapely.LineString([(0, 3.5), (60, 3.5)])], layer="roads")
    with pytest.raises(ValueError, match="layers are fields, roads"):
        io.read_annotations("b.gpkg", image=save_image())
    _, [[roads]] = load_folder("a.tif", "b.gpkg", variable="roads")
    assert isinstance(roads, Boundaries)
    assert roads.boundaries()[3].sum() == roads.boundaries().sum() > 55


def test_shapes_need_an_image_with_a_place():
    io.write_image("plain.png", IDS.T)
    with pytest.raises(ValueError, match="no georeference"):
        io.read_objects(save_shapes("b.gpkg"), image="plain.png")
    with pytest.raises(ValueError, match="lost its georeference"):
        io.read_objects(save_shapes("b.geojson", system="EPSG:4326"), image="plain.png")
    with pytest.raises(ValueError, match="Name the image"):
        io.read_objects("b.gpkg")


@pytest.mark.parametrize("name", ["b.gpkg", "b.geojson"])
@pytest.mark.parametrize(("system", "skew"), [(UTM, 0), (OWN_SYSTEM, 3), (None, 0)])
def test_polygons_lie_on_their_image(name, system, skew):
    image = "a.png"
    if system is None:
        io.write_image(image, IDS)
    else:
        image = save_image(system=system, skew=skew)
    raster = io.read_raster(image)
    io.write_polygons(
        name, IDS * 7, like=raster, table=measure_objects(IDS * 7, raster)
    )
    assert_array_equal(io.read_objects(name, image=image).labels, IDS)
    shapes, table, _ = read_shapes(name)
    assert_array_equal(table["label"], [7, 14, 21])
    if name == "b.gpkg" and system == UTM:
        assert_allclose(shapely.area(shapes), table["area"])
        centres = shapely.get_coordinates(shapely.centroid(shapes))
        assert_allclose(centres.T, [table["x"], table["y"]], rtol=1e-12)


def test_geojson_is_in_longitude_and_latitude(folder):
    io.write_polygons("b.geojson", IDS, like=io.read_header(save_image()))
    document = json.loads((folder / "b.geojson").read_text())
    shape = shapely.geometry.shape(document["features"][0]["geometry"])
    assert "crs" not in document
    assert_allclose(shape.centroid.coords[0], (9.197, 56.366), atol=0.002)


@pytest.mark.parametrize("tolerance", [0, 1, 5])
@pytest.mark.parametrize("blur", [0, 1, 4])
def test_simplified_polygons_have_no_gaps_or_overlaps(blur, tolerance):
    noise = np.random.default_rng(blur).random((6, 20 + 12 * blur, 30 + 12 * blur))
    labels = ndimage.gaussian_filter(noise, (0, blur, blur)).argmax(axis=0) + 1
    io.write_polygons("b.gpkg", labels, tolerance=0)
    exact, *_ = read_shapes("b.gpkg")
    assert_array_equal(shapely.area(exact), np.bincount(labels.ravel())[1:])

    io.write_polygons("b.gpkg", labels, tolerance=tolerance)
    shapes, *_ = read_shapes("b.gpkg")
    assert shapely.is_valid(shapes).all()
    assert shapely.coverage_is_valid(shapes)
    assert shapely.area(shapes).sum() == shapely.union_all(shapes).area == labels.size
    moved = shapely.hausdorff_distance(
        shapely.boundary(shapes), shapely.boundary(exact)
    )
    assert (moved <= tolerance).all()
    if blur == 4 and tolerance:
        n_points = shapely.get_num_coordinates([shapes, exact]).sum(axis=1)
        assert n_points[0] < n_points[1] / 2


@pytest.mark.parametrize("seed", range(8))
def test_islands_and_slivers_stay_valid_at_any_tolerance(seed):
    rng = np.random.default_rng(seed)
    noise = ndimage.gaussian_filter(rng.random((4, 40, 40)), (0, *rng.uniform(0, 3, 2)))
    labels = noise.argmax(axis=0) + 1
    labels[rng.random(labels.shape) < 0.02] = 5
    io.write_polygons("b.gpkg", labels, tolerance=rng.uniform(0.5, 12))
    shapes, *_ = read_shapes("b.gpkg")
    assert shapely.is_valid(shapes).all()
    assert shapely.coverage_is_valid(shapes)
    assert shapely.area(shapes).sum() == shapely.union_all(shapes).area == labels.size


def test_simplifying_crosses_no_narrow_background():
    rows, columns = np.ogrid[:60, :60]
    radius = np.hypot(rows - 30, columns - 30)
    labels = 1 * (radius < 18) + 2 * (abs(radius - 22) < 2.5)
    io.write_polygons("b.gpkg", labels, tolerance=8)
    disc, ring = read_shapes("b.gpkg")[0]
    assert ring.is_valid
    assert disc.intersection(ring).area == 0


@pytest.mark.parametrize("name", ["b.gpkg", "b.geojson"])
def test_nothing_is_an_empty_layer(name):
    io.write_polygons(name, 0 * IDS, table=measure_objects(0 * IDS))
    assert len(read_shapes(name)[0]) == 0
    io.write_lines(name, trace_lines(0 * IDS))
    assert len(read_shapes(name)[0]) == 0


@pytest.mark.parametrize("branches", [False, True])
def test_lines_lie_on_their_image(branches):
    mask = np.zeros(IDS.shape, bool)
    mask[10:17, 5:55] = mask[10:35, 30:37] = True
    raster = io.read_raster(save_image()).replace(pixels=mask)
    io.write_lines("b.gpkg", trace_lines(raster), like=raster, branches=branches)
    shapes, table, system = read_shapes("b.gpkg")
    assert (len(shapes), system) == (3 if branches else 1, UTM)
    assert_allclose(shapely.length(shapes), table["length"], rtol=0.002)
    expected = [WEST + 50, NORTH - 350, WEST + 550, NORTH - 135]
    assert_allclose(shapely.total_bounds(shapes), expected, rtol=0, atol=5)


def test_real_fields_keep_their_areas(data_dir):
    image = data_dir / "fields-denmark/RGB_small.tif"
    fields = data_dir / "fields-denmark/marker2016_small.shp"
    labels = io.read_objects(fields, image=image).labels
    io.write_polygons("b.gpkg", labels, like=io.read_header(image))
    ours, theirs = (shapely.union_all(read_shapes(p)[0]) for p in ("b.gpkg", fields))
    assert ours.intersection(theirs).area > 0.95 * ours.union(theirs).area


@pytest.mark.parametrize("suffix", [".gpkg", ".geojson", ".shp"])
def test_a_path_may_hold_an_exclamation_mark(suffix, tmp_path):
    ids = np.uint8([[1, 0, 0], [0, 0, 2]]).repeat(6, 0).repeat(6, 1)
    io.write_image(tmp_path / "a.png", ids)
    (tmp_path / "new!").mkdir()
    path = tmp_path / "new!" / f"a{suffix}"
    if suffix == ".shp":
        io.write_polygons(tmp_path / "a.gpkg", ids, tolerance=0)
        about, _, shapes, _ = pyogrio.raw.read(tmp_path / "a.gpkg")
        options = {"geometry_type": "MultiPolygon", "crs": about["crs"]}
        pyogrio.raw.write(str(tmp_path / "b.shp"), shapes, [], [], **options)
        for part in tmp_path.glob("b.*"):
            part.rename(path.with_suffix(part.suffix))
    else:
        io.write_polygons(path, ids, tolerance=0)
    objects = io.read_objects(path, image=tmp_path / "a.png")
    assert np.array_equal(objects.labels > 0, ids > 0)


def test_a_mask_or_objects_give_a_polygon_for_each_measured_row(tmp_path):
    mask = 255 * np.uint8([[1, 1, 0, 0, 0, 0], [0, 0, 0, 1, 1, 1]])
    for labels in mask, mask > 0, Objects(mask):
        table = measure_objects(labels)
        io.write_polygons(tmp_path / "a.gpkg", labels, table=table)
        assert pyogrio.read_info(tmp_path / "a.gpkg")["features"] == 2
