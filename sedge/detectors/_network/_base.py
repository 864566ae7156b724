"""What the two network detectors share: one way to fit, and one way to run."""

from os import PathLike as OsPathLike
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_memory

from sedge._annotations import Annotation, check_annotations
from sedge._checks._images import as_rgb, check_image
from sedge._checks._parameters import as_random_state, check_choice, check_number
from sedge._checks._sequences import item_name
from sedge._checks._types import EdgeMap, Images, RandomStateLike, Targets
from sedge._runtime._extras import import_extra
from sedge._runtime._parallel import count_threads
from sedge._storage._atomic import PathLike
from sedge._storage._model_file import load, load_pretrained, pretrained_names
from sedge.detectors._base import BaseEdgeDetector
from sedge.detectors._input import TrainingData
from sedge.detectors._network import _calibrating
from sedge.detectors._network._catalogue import ARCHITECTURES, Architecture
from sedge.detectors._network._examples import Example, merge_annotations
from sedge.detectors._network._runner import Runner
from sedge.detectors._network._views import average_views
from sedge.detectors._network._weights import (
    Changes,
    apply_changes,
    check_changes,
    find_changes,
    read_trunks,
)
from sedge.detectors._refined._calibration import check_calibration
from sedge.detectors._traits import Traits
from sedge.detectors._working_size import WORKING_SIZE

_EDGES = slice(0, 1)


class BaseNetworkDetector(BaseEdgeDetector):
    """A detector whose architecture is named by its kind and its trunk."""

    _immediate_parameters = ("trunk_folder",)
    _shipped_working_size = WORKING_SIZE
    #: What precedes the trunk's name in the names of its architectures.
    _kind: ClassVar[str]
    #: For each trunk, the shipped network that ``init="auto"`` starts from, or None.
    #: The first trunk is the default.
    _shipped: ClassVar[dict[str, str | None]]

    trunk: str | None
    init: PathLike | None
    n_steps: int
    batch_size: int
    crop_size: int
    learning_rate: float
    max_rotation: float
    degrade: bool
    veil: bool
    trunk_folder: PathLike | None
    device: str | None
    random_state: RandomStateLike
    verbose: bool

    trunk_: str
    multiscale_: bool
    weight_steps_: dict[str, NDArray[np.int8]]
    weight_scales_: dict[str, NDArray[np.float32]]
    calibration_: NDArray[np.float32]

    def fit(self, X: Images, y: Targets) -> Self:
        """Train the network on labelled images. It needs the ``train`` extra.

        Parameters
        ----------
        X : sequence of images
            Grey or RGB, of any sizes. They are all held in memory.
        y : sequence of annotations
            Per image, one annotation or a list of them.

        Returns
        -------
        self
        """
        # 1. Check everything that can fail quickly.
        settings = self._checked_settings()
        rng = np.random.default_rng(
            as_random_state(self.random_state).randint(2**31 - 1)
        )
        trunk, origin = self._starting_point()
        start = Changes({}, {}) if origin is None else origin._changes_for(trunk)
        multiscale = self._is_multiscale()
        architecture = self._architecture(trunk)
        data = self._training_data(X, y)
        examples = self._examples(data)
        for module in "torch", "onnxruntime":
            import_extra(module, "train")
        from sedge.detectors._network._torch._training import Settings, train

        # 2. Train, and keep what differs from the published trunks.
        published = read_trunks(architecture.trunks, self.trunk_folder)
        weights = apply_changes(start, published)
        weights = train(architecture, weights, examples, Settings(**settings), rng)
        changes = find_changes(weights, published)
        del weights, published

        # 3. Calibrate the network as it will run, with its weights rounded.
        runner = Runner(architecture, changes)
        labelled = np.flatnonzero([each.labels[..., 0].any() for each in examples])
        chosen = rng.permutation(labelled)[: _calibrating.N_IMAGES].tolist()
        calibration = _calibrating.calibrate(
            lambda image: self._edges(runner, image, multiscale, self.n_jobs),
            [examples[i] for i in chosen],
            [_annotations(data, i, examples[i].image) for i in chosen],
        )

        self.trunk_, self.multiscale_ = trunk, multiscale
        self.weight_steps_, self.weight_scales_ = changes
        self.calibration_ = calibration
        self._remember(data.rules)
        return self

    def _checked_settings(self) -> dict[str, Any]:
        return {
            "n_steps": check_number(self.n_steps, "n_steps", integer=True, at_least=1),
            "batch_size": check_number(
                self.batch_size, "batch_size", integer=True, at_least=1
            ),
            "crop_size": check_number(
                self.crop_size, "crop_size", integer=True, at_least=32, at_most=1024
            ),
            "learning_rate": check_number(self.learning_rate, "learning_rate", above=0),
            "max_rotation": check_number(
                self.max_rotation, "max_rotation", at_least=0, at_most=180
            ),
            "degrade": check_choice(self.degrade, "degrade", (True, False)),
            "veil": check_choice(self.veil, "veil", (True, False)),
            "device": self.device,
            "memory": check_memory(getattr(self, "memory", None)),
            "n_threads": count_threads(self.n_jobs),
            "verbose": self.verbose,
            "options": self._network_options(),
        }

    def _network_options(self) -> dict[str, bool]:
        """Return the parameters that only this kind of network has."""
        return {}

    def _is_multiscale(self) -> bool:
        """Tell whether the network is to run at several scales."""
        return False

    def _starting_point(self) -> tuple[str, Self | None]:
        """Return the trunk to fit, and the network that ``init`` names."""
        check_choice(self.trunk, "trunk", (None, *self._shipped))
        trunk = self.trunk or next(iter(self._shipped))
        if not isinstance(self.init, str | OsPathLike | None):
            raise ValueError(
                "init must be 'auto', None, the name of a shipped network or the path "
                f"of a model file, got a {type(self.init).__name__}. Store a fitted "
                "network with sedge.save, and give its path, which clone keeps."
            )
        init = self._shipped[trunk] if self.init == "auto" else self.init
        if init is None:
            return trunk, None

        names = [name for name in self._shipped.values() if name is not None]
        listed = ", ".join(map(repr, [None, *names]))
        remedy = f"Give {listed} or the path of a {type(self).__name__}."
        try:
            is_shipped = init in pretrained_names()
            model = load_pretrained(str(init)) if is_shipped else load(init)
        except FileNotFoundError as error:
            raise ValueError(
                f"init={init!r} is no network or file. {remedy}"
            ) from error
        if type(model) is not type(self) or not hasattr(model, "trunk_"):
            raise ValueError(
                f"init={init!r} is no fitted {type(self).__name__}. {remedy}"
            )
        return self.trunk or model.trunk_, model

    def _examples(self, data: TrainingData) -> list[Example]:
        examples = []
        for index, image in enumerate(data.images):
            pixels = self._check_image(image, item_name(data.images, "X", index))
            labels = merge_annotations(_annotations(data, index, pixels))
            examples.append(Example(pixels, labels))
        if not any(example.labels[..., 0].any() for example in examples):
            raise ValueError(
                "y has no boundary to learn from. Check that each label map has at "
                "least two regions."
            )
        return examples

    def _architecture(self, trunk: str) -> Architecture:
        return ARCHITECTURES[f"{self._kind}-{trunk}"]

    def _changes(self) -> Changes:
        return Changes(self.weight_steps_, self.weight_scales_)

    def _changes_for(self, trunk: str) -> Changes:
        """Return what a network on ``trunk`` can take over from this one."""
        if trunk == self.trunk_:
            return self._changes()
        # The heads differ, but DINOv2's networks hold a MobileNetV3 too.
        other = self._architecture(trunk)
        shared = list(filter(other.is_in_trunk, self.weight_steps_))
        if not shared:
            raise ValueError(
                f"init has the trunk {self.trunk_!r}, not {trunk!r}. Leave trunk as "
                "None, or set init=None to start from the bare trunk."
            )
        return Changes(
            {name: self.weight_steps_[name] for name in shared},
            {name: self.weight_scales_[name] for name in shared},
        )

    def _check_state(self) -> None:
        check_choice(self.trunk_, "trunk_", self._shipped)
        check_choice(self.multiscale_, "multiscale_", (True, False))
        check_changes(self._changes(), self._architecture(self.trunk_))
        check_calibration(self.calibration_)

    def _traits(self) -> Traits:
        # This cut gives "net-fast" the best covering on BSDS500's validation images.
        return super()._traits()._replace(cut_height=0.3)

    def _check_image(self, image: NDArray[Any], name: str) -> NDArray[Any]:
        return as_rgb(check_image(image, name), name)

    def _compiled(self) -> tuple[Runner, NDArray[np.float32]]:
        """Return the runner, and the table of the calibration."""
        return self._derived(
            lambda: (
                Runner(self._architecture(self.trunk_), self._changes()),
                _calibrating.tabulate(self.calibration_),
            )
        )

    def _maps(
        self, runner: Runner, image: NDArray[Any], which: slice, n_jobs: int | None
    ) -> NDArray[np.float32]:
        return runner.run(image, which, count_threads(n_jobs), self.trunk_folder)

    def _edges(
        self, runner: Runner, image: NDArray[Any], multiscale: bool, n_jobs: int | None
    ) -> EdgeMap:
        """Return the edge map before calibration."""

        def run(view: NDArray[Any]) -> EdgeMap:
            return self._maps(runner, view, _EDGES, n_jobs)[0]

        if multiscale:
            return average_views(run, image, runner.architecture.views)
        return run(image)

    def _detect(self, image: NDArray[Any], n_jobs: int | None) -> EdgeMap:
        runner, table = self._compiled()
        edges = self._edges(runner, image, self.multiscale_, n_jobs)
        return _calibrating.look_up(table, edges)


def _annotations(
    data: TrainingData, index: int, image: NDArray[Any]
) -> list[Annotation]:
    return check_annotations(data.y[index], image.shape, item_name(data.y, "y", index))
