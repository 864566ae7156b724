"""
Turn an edge map into SVG
=========================

Link a thinned map into polylines, drop the points that add little, and write the
result as a vector drawing.
"""

import matplotlib.pyplot as plt
from skimage import data

import sedge
from sedge.curves import link_edges

edges = sedge.load_pretrained().detect(data.astronaut(), nms=True)
curves = link_edges(edges, threshold=0.15, min_length=15, junctions="continue")
outlines = curves.simplify(tolerance=1)

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4.8), layout="constrained")
left.imshow(edges, cmap="gray_r")
left.set(title="Thinned map", xticks=[], yticks=[])
for outline in outlines:
    right.plot(outline[:, 1], outline[:, 0], ".-", linewidth=1, markersize=3)
right.set(xlim=left.get_xlim(), ylim=left.get_ylim(), aspect=1, xticks=[], yticks=[])
right.set_title(f"{len(outlines)} polylines of {sum(map(len, outlines))} points")
plt.show()

# %%
# ``outlines.to_svg("outlines.svg")`` writes a file. Without a path it only returns
# the text.

print(outlines[:1].to_svg(color="navy"))
