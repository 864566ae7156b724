"""Draw the manual's picture of a large photograph at full and at a working size.

python tools/draw_working_size.py Wine_by_Jakkub_Mede.jpg docs/images/working-size.jpg

The photograph is in Debian's package lomiri-wallpapers-16.04.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image

import sedge

SHOWN = np.s_[350:3600, :]
DETAIL = np.s_[1730:2110, 1150:1450]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photograph")
    parser.add_argument("output")
    args = parser.parse_args()

    image, model = sedge.io.read_image(args.photograph), sedge.load_pretrained()
    small = Image.fromarray(image)
    small.thumbnail((512, 512))
    stretched = Image.fromarray(model.detect(small)).resize(
        image.shape[1::-1], Image.Resampling.BILINEAR
    )
    panels = {
        f"{image.shape[1]} x {image.shape[0]}": image,
        "At full size": model.detect(image),
        "At 512, interpolated": np.asarray(stretched),
        "Resized": sedge.Resized(model).detect(image),
    }
    figure, axes = plt.subplots(2, 4, figsize=(10, 6.6), layout="constrained")
    for column, (title, picture) in zip(axes.T, panels.items(), strict=True):
        column[0].set_title(title)
        for axis, part in zip(column, (SHOWN, DETAIL), strict=True):
            axis.imshow(picture[part], cmap="gray_r", vmin=0, vmax=0.6)
            axis.set(xticks=[], yticks=[])
    figure.savefig(args.output, dpi=100, pil_kwargs={"quality": 78})


if __name__ == "__main__":
    main()
