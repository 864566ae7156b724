from ._comparison import ComparisonDisplay as ComparisonDisplay
from ._curves import PrecisionRecallDisplay as PrecisionRecallDisplay
from ._curves import read_curve as read_curve
from ._importances import ImportanceDisplay as ImportanceDisplay
from ._overlays import EdgeDisplay as EdgeDisplay
from ._overlays import MatchDisplay as MatchDisplay
from ._tokens import TokenDisplay as TokenDisplay
