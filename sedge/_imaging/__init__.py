"""Operations on images and maps that several methods share."""
