"""ZCA in a PyTorch training loop: fitted once on the training images, applied after augmentation.

python examples/train_with_zca.py [cifar10.npz]
"""

import eigenwhite as ew
import labelled_images
import torch
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
train, train_labels, test, test_labels = labelled_images.load()


def as_tensor(images):
    return torch.from_numpy(images).permute(0, 3, 1, 2) / 255


def augmented(batch):
    top, left = torch.randint(0, 5, (2,))
    padded = functional.pad(batch, (2, 2, 2, 2), mode="reflect")
    return padded[:, :, top : top + batch.shape[2], left : left + batch.shape[3]]


# Fit on what the network will see: augmented, scaled training images.
data = TensorDataset(as_tensor(train), torch.as_tensor(train_labels).long())
zca = ew.Whitener(shrinkage=0.1).fit(augmented(images) for images, _ in DataLoader(data, 256))

# As the first layer, it is saved with the network, and test images can't miss it.
layers = [zca.to_torch()]
for inputs, outputs in [(train.shape[3], 32), (32, 64), (64, 64)]:
    layers += [nn.Conv2d(inputs, outputs, 3, 2, 1), nn.BatchNorm2d(outputs), nn.ReLU()]
network = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(256, 10))

optimiser = torch.optim.Adam(network.parameters(), 3e-3)
for epoch in range(5):
    network.train()
    for images, labels in DataLoader(data, 64, shuffle=True):
        optimiser.zero_grad()
        functional.cross_entropy(network(augmented(images)), labels).backward()
        optimiser.step()
    with torch.no_grad():
        right = network.eval()(as_tensor(test)).argmax(1).numpy() == test_labels
    print(f"Epoch {epoch + 1}: {right.mean():.1%} of the test images")
