"""
Classes from a few strokes
==========================

A pixel classifier learns from strokes in a fraction of a second, and then labels the
whole image. Where it is unsure is where the next stroke helps most.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data

import sedge

image = data.coffee()

# %%
# These strokes are model-labelled bars. Yours would come from a paint program.
strokes = np.zeros(image.shape[:2], np.uint8)
table, saucer, coffee, cup = 1, 2, 3, 4
strokes[30:34, 20:120] = strokes[60:64, 480:580] = strokes[250:380, 30:34] = table
strokes[330:334, 500:590] = strokes[10:60, 588:592] = strokes[385:389, 40:130] = table
strokes[300:304, 150:230] = strokes[150:230, 445:449] = saucer
strokes[240:244, 100:160] = saucer
strokes[140:144, 240:340] = strokes[165:169, 260:320] = coffee
strokes[110:114, 250:320] = coffee
strokes[50:54, 240:340] = strokes[90:130, 190:194] = strokes[80:84, 230:350] = cup

model = sedge.PixelClassifier(unlabelled=0, random_state=0).fit([image], [strokes])
labels = model.classify(image)
confidence = model.class_probabilities(image).max(axis=2)

# %%
colours = {"cmap": "tab10", "vmin": 0.5, "vmax": 10.5, "interpolation": "none"}
figure, axes = plt.subplots(1, 3, figsize=(12, 3), layout="constrained")
axes[0].imshow(image)
axes[0].imshow(np.ma.masked_equal(strokes, 0), **colours)
axes[1].imshow(labels, **colours)
axes[2].imshow(confidence, cmap="gray", vmin=0, vmax=1)
for ax, title in zip(axes, ["Strokes", "Classes", "Confidence"], strict=True):
    ax.set(title=title, xticks=[], yticks=[])
plt.show()
