"""What whitening buys: k-means features on 6×6 patches, after Coates, Lee and Ng (2011).

python examples/kmeans_features.py [cifar10.npz]
"""

import eigenwhite as ew
import labelled_images
import numpy as np
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

CENTROIDS = 200
train, train_labels, test, test_labels = labelled_images.load()


def features(patcher, centroids, images):
    """How much nearer than average each patch is to each centroid, summed over quadrants."""
    pooled = []
    for batch in np.array_split(images, len(images) // 50):
        patches = patcher.transform_patches(batch)
        rows = patches.reshape(-1, patches.shape[-1])
        squares = (rows**2).sum(1, keepdims=True) - 2 * rows @ centroids.T + (centroids**2).sum(1)
        distances = np.sqrt(np.maximum(squares, 0)).reshape(*patches.shape[:3], -1)
        active = np.maximum(distances.mean(axis=3, keepdims=True) - distances, 0)
        halves = [slice(None, patches.shape[1] // 2), slice(patches.shape[1] // 2, None)]
        pooled.append(np.hstack([active[:, a, b].sum((1, 2)) for a in halves for b in halves]))
    return np.concatenate(pooled)


# Full shrinkage gives every direction the same gain, which leaves just the contrast normalisation.
for name, options in [
    ("Not whitened", {"shrinkage": 1}),
    ("Whitened", {"shrinkage": 0, "eps": 0.1}),
]:
    patcher = ew.PatchWhitener(6, normalize_contrast=True, n_patches=400_000, **options).fit(train)
    some = patcher.transform_patches(train[:4000], stride=5)
    kmeans = KMeans(CENTROIDS, init="random", max_iter=20, n_init=1, random_state=0)
    centroids = kmeans.fit(some.reshape(-1, some.shape[-1])).cluster_centers_
    classifier = make_pipeline(StandardScaler(), LogisticRegression(C=0.01, max_iter=1000))
    classifier.fit(features(patcher, centroids, train), train_labels)
    accuracy = classifier.score(features(patcher, centroids, test), test_labels)
    print(f"{name}: {accuracy:.1%} of {len(test)} test images, after training on {len(train)}")
