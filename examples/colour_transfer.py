"""Gives one photo the colours of another."""

import eigenwhite as ew
import matplotlib.pyplot as plt
from skimage import data

photo, palette = data.chelsea(), data.rocket()
pictures = {"photo": photo, "like": palette}
for strength in (0.5, 1):
    result = ew.recolor(photo, palette, axis=-1, strength=strength)
    pictures[f"strength={strength}"] = result.clip(0, 255) / 255

_, axes = plt.subplots(1, 4, figsize=(12, 2.4), layout="constrained")
for ax, (title, picture) in zip(axes, pictures.items(), strict=True):
    ax.imshow(picture)
    ax.set(title=title, xticks=[], yticks=[])
plt.savefig("colour_transfer.png")
