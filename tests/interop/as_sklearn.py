"""A pytest plugin that puts our classes in the place of scikit-learn's, for its own tests."""

from eigenwhite.sklearn import PCA, IncrementalPCA
from sklearn import decomposition

decomposition.PCA, decomposition.IncrementalPCA = PCA, IncrementalPCA
