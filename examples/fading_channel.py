"""A Rayleigh fading channel from the Jakes covariance, against its theory."""

import eigenwhite as ew
import matplotlib.pyplot as plt
import numpy as np

times, jakes = np.linspace(0, 0.2, 1000), ew.covariances.Jakes(doppler=50)
kl = ew.KLExpansion.from_kernel(jakes, times)
gains = kl.sample(5000, random_state=0, complex=True)

_, (trace, density, correlation) = plt.subplots(1, 3, figsize=(12, 3.5), layout="constrained")
trace.plot(times, 20 * np.log10(np.abs(gains[0])))
trace.set(xlabel="time, s", ylabel="gain, dB", title=f"one path, from {kl.n_components_} modes")
r = np.linspace(0, 3.2, 100)
density.hist(np.abs(gains[:, ::50]).ravel(), r, density=True, label="sampled")
density.plot(r, 2 * r * np.exp(-(r**2)), "k--", label="Rayleigh")
density.set(xlabel="|h|", ylabel="density")
correlation.plot(times, (gains[:, :1].conj() * gains).mean(axis=0).real, label="sampled")
correlation.plot(times, jakes(0, times), "k--", label="J₀")
correlation.set(xlabel="lag, s", ylabel="correlation")
density.legend()
correlation.legend()
plt.savefig("fading_channel.png")
