"""What the forests over image patches share."""
