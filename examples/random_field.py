"""A Matérn random field on a grid, from its leading modes and with no covariance matrix."""

import eigenwhite as ew
import matplotlib.pyplot as plt
import numpy as np

axis = np.linspace(0, 1, 128)
kl = ew.KLExpansion.from_kernel(ew.covariances.Matern(0.2, nu=2.5), (axis, axis), 0.99)

_, (field, modes, scree) = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
field.imshow(kl.sample(1, random_state=0).reshape(128, 128), cmap="RdBu_r", extent=(0, 1, 0, 1))
field.set_title(f"one field, from {kl.n_components_} modes")
ew.plot.components(kl, 16, ax=modes).set_title("the first modes")
ew.plot.spectrum(kl, ax=scree)
plt.savefig("random_field.png")
