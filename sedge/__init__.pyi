from . import curves as curves
from . import datasets as datasets
from . import features as features
from . import io as io
from . import metrics as metrics
from . import plot as plot
from . import segmentation as segmentation
from ._annotations import Boundaries as Boundaries
from ._annotations import Regions as Regions
from ._forest import StructuredForest as StructuredForest
from ._persistence import load as load
from ._persistence import load_pretrained as load_pretrained
from ._persistence import save as save
from .detectors import CannyDetector as CannyDetector
from .detectors import GlobalPbDetector as GlobalPbDetector
from .detectors import GradientDetector as GradientDetector
from .detectors import Multiscale as Multiscale
from .detectors import PbDetector as PbDetector
from .detectors import Prefit as Prefit
from .detectors import RefinedEdgeDetector as RefinedEdgeDetector
from .detectors import SecondMomentDetector as SecondMomentDetector
from .detectors import SketchTokensDetector as SketchTokensDetector
from .detectors import StructuredEdgeDetector as StructuredEdgeDetector
from .postprocess import NonMaxSuppression as NonMaxSuppression
from .postprocess import edge_orientation as edge_orientation
from .postprocess import non_max_suppression as non_max_suppression

__version__: str
