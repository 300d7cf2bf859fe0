"""Whitens a sample photo, and saves a before-and-after picture."""

import eigenwhite as ew
from matplotlib import cbook

photo = ew.load_images(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)).images[0]
whitened = ew.PatchWhitener(8).fit_transform(photo)
ew.plot.images(photo, whitened)[0].figure.savefig("quickstart.png")
print("Saved quickstart.png")
