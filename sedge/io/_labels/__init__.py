"""Read ground truth, as labelling tools and paint programs save it."""
