"""
Predicting images from a table
==============================

`~sedge.StructuredForestRegressor` predicts a whole image for each row. Here it restores
the lower half of a handwritten digit from the upper half. The mean of its leaves has
the least error. The medoid is a half from the training set, so it is always sharp.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import train_test_split

import sedge

digits = load_digits().images
X, y = digits[:, :4].reshape(len(digits), -1), digits[:, 4:]
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

bottoms = {"True": y_test}
for prediction in "mean", "medoid":
    forest = sedge.StructuredForestRegressor(prediction=prediction, random_state=0)
    predicted = forest.fit(X_train, y_train).predict(X_test)
    error = root_mean_squared_error(y_test.ravel(), predicted.ravel())
    bottoms[f"{prediction.title()}\nerror {error:.1f}"] = predicted

tops = X_test.reshape(-1, 4, 8)
figure, axes = plt.subplots(3, figsize=(9, 2.8), layout="constrained")
for ax, (name, halves) in zip(axes, bottoms.items(), strict=True):
    whole = np.concatenate([tops, halves], axis=1)
    ax.imshow(np.hstack(whole[:12]), cmap="gray_r")
    ax.set(ylabel=name, xticks=[], yticks=[])
plt.show()
