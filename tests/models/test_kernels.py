"""The compiled loops of the network, against numpy in double precision."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hh_analysis.models.mpnn.dgl_batch import DglBatch
from hh_analysis.models.mpnn.inputs import Inputs
from hh_analysis.models.mpnn.products import product, widened

sizes = st.integers(1, 40)


@given(st.integers(0, 20), sizes, sizes, st.booleans(), st.booleans())
def test_products_equal_numpys_and_no_row_depends_on_the_others(
    count, inner, width, is_transposed, adds_to_each
):
    random = np.random.default_rng([count, inner, width])
    shapes = (count, inner), (inner, width), (count if adds_to_each else 1, width)
    rows, matrix, plus = (random.normal(size=shape).astype(np.float32) for shape in shapes)
    rows = np.asfortranarray(rows) if is_transposed else rows
    found = product(rows, widened(matrix), widened(plus), least=-1.0)
    expected = np.maximum(rows.astype(float) @ matrix + plus, -1)
    np.testing.assert_allclose(found[:, :width], expected, atol=2e-5)
    assert not found[:, width:].any()
    for row in range(count):
        own = plus[row % len(plus)][None]
        alone = product(rows[row][None], widened(matrix), widened(own), least=-1.0)
        np.testing.assert_array_equal(alone[0], found[row])


def test_a_product_keeps_nan_and_refuses_shapes_that_do_not_fit():
    ones = np.ones((2, 2), np.float32)
    assert np.isnan(product(ones * np.nan, widened(ones), least=0.0)).all()
    with pytest.raises(ValueError, match="shapes"):
        product(ones, widened(ones[:1]))


@pytest.mark.parametrize("gaussian", [0, 1, 10, 20])
def test_the_table_gives_each_gaussian_at_any_distance(gaussian):
    delta_r = np.append(np.linspace(0, 8, 20_011), [6.5, 1e3, 3e38]).astype(np.float32)
    count = len(delta_r)
    nodes, nothing = np.zeros((2 * count, 2), np.float32), np.zeros((count, 0), np.float32)
    batch = DglBatch(Inputs(np.full(count, 2), nodes, delta_r, nothing, nothing))
    layer = torch.nn.Linear(21, 1, bias=False).requires_grad_(False)
    layer.weight.copy_(torch.eye(21)[gaussian])
    found = batch.on_edges(layer, batch.nodes, batch.with_delta_r(batch.pairs))
    on_edges = np.outer(delta_r.astype(float), [0, 1, 1, 0]).ravel()
    expected = np.exp(-((on_edges - gaussian / 4) ** 2) / (2 * 0.25**2))
    np.testing.assert_allclose(found, expected, rtol=0, atol=3e-7)
