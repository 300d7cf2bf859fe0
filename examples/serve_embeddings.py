"""Whitens embeddings for retrieval, saves the model, and answers queries from the saved file.

    python serve_embeddings.py                       # synthetic embeddings
    python serve_embeddings.py vectors.npy           # yours, one a row
    python serve_embeddings.py vectors.npz minilm    # or one array of an archive

A tenth of the rows are held out as queries. They are asked as they are, and again after being
stored as float16, which changes a neighbour only if two are all but tied.
"""

import argparse

import eigenwhite as ew
import numpy as np


def synthetic():
    """With the faults of real ones: an offset, a few strong directions, and three dead columns."""
    rng = np.random.default_rng(0)
    meanings = rng.standard_normal((5000, 384)).repeat(2, axis=0)  # each is said in two ways
    style = rng.standard_normal((10_000, 8)) @ rng.standard_normal((8, 384))
    rows = meanings + 2 * style + rng.standard_normal((10_000, 384)) + 2
    rows[:, [127, 223, 319]] *= [1e-32, 1e-32, 1e-7]
    return np.float32(rows / np.linalg.norm(rows, axis=1, keepdims=True))


parser = argparse.ArgumentParser(description="Whiten embeddings, and search them.")
parser.add_argument("file", nargs="?", help="a .npy or .npz file")
parser.add_argument("array", nargs="?", help="the array's name in a .npz file")
arguments = parser.parse_args()
embeddings = np.load(arguments.file) if arguments.file else synthetic()
if not isinstance(embeddings, np.ndarray):
    if arguments.array not in embeddings and (arguments.array or len(embeddings) > 1):
        parser.error(f"name one of the arrays in {arguments.file}: {', '.join(embeddings)}")
    embeddings = embeddings[arguments.array or embeddings.files[0]]
held_out = np.arange(len(embeddings)) % 10 == 0
documents, queries = embeddings[~held_out], embeddings[held_out][:1000]

# Indexing: fit on the documents alone. Unit rows make the inner product the cosine.
model = ew.Whitener(normalize=True)
index = model.fit_transform(documents)
model.save("whitener.npz")
print(
    f"Rank {model.rank_} of {model.n_features_in_}, weights up to {abs(model.whitening_).max():.3g}"
)

# Serving: load once, and transform each query as it comes. Threads can share the model.
served = ew.load("whitener.npz")


def nearest(query):
    return (index @ served.transform(query[None])[0]).argmax()


same = [nearest(query) == nearest(query.astype(np.float16)) for query in queries]
print(f"Stored as float16, {np.mean(same):.1%} of {len(same)} queries keep their nearest neighbour")
