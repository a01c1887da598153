"""Views of device memory, against NumPy's views of the same layout."""

import numpy as np
import pytest

from featmatch_ros.runtime.driver.memory import DeviceArray

LAYOUT = np.dtype([("count", np.int32), ("inner", [("flag", np.uint8, (4,)), ("grid", np.float16, (5, 7))])])


def test_a_member_and_an_offset_lie_where_numpy_puts_them():
    host = np.zeros((), LAYOUT)
    grid = DeviceArray.of_pinned(host).field("inner").field("grid")
    assert grid == DeviceArray.of_pinned(host["inner"]["grid"])
    assert grid.starting_at(2, 3) == DeviceArray.of_pinned(host["inner"]["grid"].ravel()[17:])
    assert grid.prefix((2, 7)).nbytes == 28


def test_no_view_reaches_outside_its_array():
    array = DeviceArray(256, (5, 7), np.dtype(np.float32))
    with pytest.raises(ValueError, match="does not fit"):
        array.prefix((6, 6))
    with pytest.raises(ValueError, match="invalid entry"):
        array.starting_at(5, 0)
