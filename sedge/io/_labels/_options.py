"""What the user can say about a file of labels."""

from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np

Kind = Literal["auto", "regions", "boundaries", "objects"]
Unlabelled = float | Sequence[int] | Literal["transparent", "none"] | None

KINDS = get_args(Kind)


def check_unlabelled(unlabelled: Unlabelled) -> None:
    """Raise unless this can name the unlabelled pixels of some file."""
    if isinstance(unlabelled, str):
        is_valid = unlabelled in ("transparent", "none")
    else:
        value = np.asarray(0 if unlabelled is None else unlabelled)
        is_valid = value.dtype.kind in "iuf" and value.shape in ((), (3,))
    if not is_valid:
        raise ValueError(
            "unlabelled must be a number, an (R, G, B) colour, 'transparent' or "
            f"'none', got {unlabelled!r}."
        )
