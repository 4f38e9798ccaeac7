import numpy as np
import pytest

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.recordings.array_files import StoredArray, read_array


@pytest.mark.parametrize("order", ["C", "F"])
def test_rows_come_in_any_order_from_a_compressed_archive(tmp_path, order):
    array = np.asarray(np.arange(60, dtype=">i2").reshape(5, 4, 3), order=order)
    np.savez_compressed(tmp_path / "a.npz", cells=array)
    with StoredArray(tmp_path / "a.npz", "cells") as stored:
        np.testing.assert_array_equal([stored[row] for row in (3, 4, 0)], array[[3, 4, 0]])
        with pytest.raises(InputError, match="only 5 rows"):
            stored[5]


def test_pickles_huge_shapes_and_damaged_headers_are_refused(tmp_path):
    path = tmp_path / "a.npy"
    np.save(path, np.array([{}], object))
    with pytest.raises(InputError, match="not an array of numbers"):
        read_array(path)
    np.save(path, np.zeros(3))
    whole = path.read_bytes()
    for damaged, cause in (
        (whole.replace(b"(3,), }         ", b"(3000000000,), }"), "over the limit"),
        (whole.replace(b"NUMPY\1", b"NUMPY\2"), "not a plain array"),
        (whole[:-1], "cut off"),
    ):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=f"a.npy: .*{cause}"):
            read_array(path)
