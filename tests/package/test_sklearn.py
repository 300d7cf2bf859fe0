import eigenwhite as ew
import numpy as np
import pytest
import sklearn
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks as checks
from support import assert_close

# The checks fit a handful of samples.
pytestmark = pytest.mark.filterwarnings("ignore::eigenwhite.AmplificationWarning")

ESTIMATORS = [
    ew.PCA(),
    ew.PCA(1, whiten=True, standardize=True),
    *(ew.Whitener(method) for method in ("zca", "pca", "zca-cor", "standardize")),
    ew.Whitener("cholesky", shrinkage=0.1),
]


@pytest.mark.filterwarnings("ignore:Estimator .* does not inherit")
@pytest.mark.parametrize("estimator", [*ESTIMATORS, ew.Recognizer(ew.PCA(2))], ids=repr)
def test_check_estimator(estimator):
    results = checks.check_estimator(estimator, on_skip=None, on_fail=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    if not isinstance(estimator, ew.Recognizer):
        failed.pop("check_complex_data", None)  # which demands that complex input be refused
    assert failed == {}
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        checks.check_dataframe_column_names_consistency,
        checks.check_get_feature_names_out_error,
        checks.check_transformer_get_feature_names_out,
        checks.check_transformer_get_feature_names_out_pandas,
        checks.check_set_output_transform,
        checks.check_set_output_transform_pandas,
        checks.check_global_output_transform_pandas,
        checks.check_set_output_transform_polars,
        checks.check_global_set_output_transform_polars,
    ],
)
def test_names_and_output(estimator, check):
    check(type(estimator).__name__, estimator)


def test_metadata_routing(rng):
    X, y, weights = rng.random((30, 4)), np.arange(30) % 2, rng.integers(1, 9, 30)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(ew.PCA(3), ew.Recognizer(ew.PCA(2)))
        assert pipeline.fit(X, y).score(X, 1 - y) == 0
        with pytest.raises(ValueError, match="not explicitly set"):
            pipeline.fit(X, y, sample_weight=weights)
        pipeline[0].set_fit_request(sample_weight=True)
        fitted = sklearn.clone(pipeline).fit(X, y, sample_weight=weights)
    assert_close(fitted[0].mean_, np.average(X, axis=0, weights=weights))
