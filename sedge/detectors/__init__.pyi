from ._base import BaseEdgeDetector as BaseEdgeDetector
from ._baselines import CannyDetector as CannyDetector
from ._baselines import GradientDetector as GradientDetector
from ._global_pb import GlobalPbDetector as GlobalPbDetector
from ._pb import PbDetector as PbDetector
from ._second_moment import SecondMomentDetector as SecondMomentDetector
