"""Whitens embeddings for retrieval, saves the model, and answers queries from the saved file.

The embeddings are synthetic, with the usual faults of real ones: a large common offset, and a few
strong directions that carry no meaning.
"""

import eigenwhite as ew
import numpy as np

rng = np.random.default_rng(0)
meanings = rng.standard_normal((20_000, 128), np.float32)
axes = np.linalg.qr(rng.standard_normal((384, 136)))[0].T.astype(np.float32)


def embed(meaning):
    style = 6 * rng.standard_normal((len(meaning), 8), np.float32)
    noise = 0.5 * rng.standard_normal((len(meaning), 384), np.float32)
    return np.hstack([style, meaning]) @ axes + noise + 2


def recall(documents, queries):
    return np.mean((queries @ documents.T).argmax(axis=1) == np.arange(len(queries)))


documents, queries = embed(meanings), embed(meanings[:500])

# Indexing: fit on the documents alone. Unit rows make the inner product the cosine.
model = ew.Whitener(n_components=136, normalize=True)
index = model.fit_transform(documents)
model.save("embeddings.npz")

# Serving: load once, and transform each query as it comes. Threads can share the model.
served = ew.load("embeddings.npz")
whitened = np.concatenate([served.transform(query[None]) for query in queries])

raw = documents / np.linalg.norm(documents, axis=1, keepdims=True)
print(f"Recall at 1: {recall(raw, queries):.0%} raw, {recall(index, whitened):.0%} whitened")
