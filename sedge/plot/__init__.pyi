from ._curves import PrecisionRecallDisplay as PrecisionRecallDisplay
from ._overlays import EdgeDisplay as EdgeDisplay
from ._overlays import MatchDisplay as MatchDisplay
from ._tokens import TokenDisplay as TokenDisplay
