"""From folders of dermoscopy images and lesion masks to whitened images.

    python examples/skin_lesions.py [IMAGES MASKS]

Without folders, it uses a stand-in: a micrograph from scikit-image, with a made-up mask.
"""

import sys
import tempfile
from pathlib import Path

import eigenwhite as ew
import numpy as np
from PIL import Image


def write_stand_in(root):
    from skimage import data

    (root / "images").mkdir()
    (root / "masks").mkdir()
    for i in range(4):
        framed = np.pad(np.rot90(data.immunohistochemistry(), i), [(30, 30), (60, 60), (0, 0)])
        rows, columns = np.indices(framed.shape[:2])
        Image.fromarray(framed).save(root / f"images/case_{i}.jpg", quality=95)
        lesion = np.hypot(rows - 280, columns - 310) < 140 + 20 * i
        Image.fromarray(lesion).save(root / f"masks/case_{i}_segmentation.png")
    return root / "images", root / "masks"


with tempfile.TemporaryDirectory() as scratch:
    images, masks = sys.argv[1:] or write_stand_in(Path(scratch))
    found = ew.load_images(images, 256, trim_border=True, masks=masks, progress=True)

# The masks make the lesions, and not the skin around them, decide what counts as white.
model = ew.PatchWhitener(8, standardize_channels=True).fit(found.images, mask=found.masks)
whitened = model.transform(found.images)
model.save("lesions.npz")
ew.plot.images(found.images, whitened).flat[0].figure.savefig("skin_lesions.png")
print(f"Whitened {whitened.shape}. Saved lesions.npz and skin_lesions.png")
