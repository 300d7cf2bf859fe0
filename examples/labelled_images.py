"""The labelled images that the examples share."""

import sys

import numpy as np


def load():
    """(train images, labels, test images, labels), with the images as uint8 (N, H, W, C).

    They come from the .npz named on the command line, which holds `images`, `labels` and
    `is_test`, as CIFAR-10 can be stored. Otherwise scikit-learn's digits stand in.
    """
    if len(sys.argv) > 1:
        with np.load(sys.argv[1]) as file:
            images, labels, test = file["images"], file["labels"], file["is_test"].astype(bool)
    else:
        from scipy.ndimage import zoom
        from sklearn.datasets import load_digits

        digits = load_digits()
        images = zoom(digits.images * 15, (1, 2, 2), order=1).astype(np.uint8)[..., None]
        labels, test = digits.target, np.arange(len(images)) % 4 == 0
    return images[~test], labels[~test], images[test], labels[test]
