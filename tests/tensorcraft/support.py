"""What the tests of the header library share.

A file makes one `Library` at module level, which is built when a test first calls it:

    LIBRARY = Library(["tensorcraft/kernels/softmax.hpp"], for_each_type("softmax"))

    @each_type
    def test_rows_sum_to_one(dtype):
        y = poisoned(3, 5, dtype=dtype)
        LIBRARY.call(named("softmax", dtype), x, y, 3, 5)
        assert_close(y.data, reference)

Calls run on the card if there is one, and otherwise on the simulator, where a finding raises.
"""

import ml_dtypes
import numpy as np
import pytest

TYPES = {np.float32: "float", np.float16: "__half", ml_dtypes.bfloat16: "__nv_bfloat16"}
each_type = pytest.mark.parametrize("dtype", TYPES, ids=TYPES.values())


def named(function, dtype):
    return f"{function}<{TYPES[dtype]}>"


def for_each_type(*functions):
    return {named(f, dtype): named(f, dtype) for f in functions for dtype in TYPES}


def assert_close(got, expected, *, absolute=0.0):
    """Within one rounding to the output's type, plus the `absolute` error of the fp32 maths."""
    info = ml_dtypes.finfo(got.dtype)
    values, expected = got.astype(np.float64), np.asarray(expected, np.float64)
    assert values.shape == expected.shape
    allowed = float(info.eps) * np.abs(expected) + float(info.smallest_subnormal) + absolute
    with np.errstate(invalid="ignore"):
        right = np.isfinite(expected) & (np.abs(values - expected) <= allowed)
    right |= (values == expected) | (np.isnan(values) & np.isnan(expected))
    assert right.all(), (
        f"{values[~right][:4]} != {expected[~right][:4]} at {np.argwhere(~right)[:4]}"
    )
