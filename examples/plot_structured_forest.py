"""
Predicting masks from a table
=============================

`~sedge.StructuredForest` predicts a whole label for each row. Here it restores the
lower half of a handwritten digit from the upper half. Each prediction is a mask from
the training set, so it is always a plausible stroke.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import sedge

digits = load_digits().images
X, y = digits[:, :4].reshape(len(digits), -1), digits[:, 4:] > 7
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
forest = sedge.StructuredForest(random_state=0).fit(X_train, y_train)

tops = X_test[:12].reshape(-1, 4, 8) / 16
bottoms = {"True": y_test[:12], "Predicted": forest.predict(X_test[:12])}
figure, axes = plt.subplots(2, figsize=(9, 2.6), layout="constrained")
for ax, (name, masks) in zip(axes, bottoms.items(), strict=True):
    ax.imshow(np.hstack(np.concatenate([tops, masks], axis=1)), cmap="gray_r")
    ax.set(ylabel=name, xticks=[], yticks=[])
figure.suptitle(f"{forest.score(X_test, y_test):.0%} of held-out pixels are right")
plt.show()
