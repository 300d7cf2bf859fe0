import pytest
from eigenwhite._engine.operand import Operand
from eigenwhite._engine.sparse import padded, sparse_product
from scipy import sparse
from support import assert_close


@pytest.mark.parametrize("count", [1, 8, 21, 150])
@pytest.mark.parametrize("dtype", ["f4", "f8", "u1"])
@pytest.mark.parametrize("positions", ["i4", "i8"])
def test_sizes(rng, threads, count, dtype, positions):
    matrix = (sparse.random_array((1000, 301), density=0.05, rng=rng) * 99).astype(dtype).tocsr()
    matrix.indices = matrix.indices.astype(positions)
    dense = rng.standard_normal((301, count))
    assert_close(sparse_product(matrix, padded(Operand(dense)))[:, :count], matrix @ dense)


def test_an_index_out_of_range(rng):
    matrix = sparse.eye_array(4, format="csr")
    matrix.indices[2] = 4
    with pytest.raises(ValueError, match="out of range"):
        sparse_product(matrix, padded(Operand(rng.random((4, 2)))))
