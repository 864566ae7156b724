from ._boundaries import BoundaryMatches as BoundaryMatches
from ._boundaries import BoundaryScoreAccumulator as BoundaryScoreAccumulator
from ._boundaries import boundary_scorer as boundary_scorer
from ._boundaries import boundary_scores as boundary_scores
from ._boundaries import match_boundaries as match_boundaries
from ._boundary_result import BoundaryScores as BoundaryScores
