import os
import pickle
import zipfile

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from featmatch_ros import InputError
from featmatch_ros.models.weights.checkpoint import read_checkpoint

# {"w": a float tensor [2, 2] on storage "0"}, as torch.save pickles it.
STATE = (
    b"\x80\x02}X\x01\x00\x00\x00wctorch._utils\n_rebuild_tensor_v2\n((X\x07\x00\x00\x00storage"
    b"ctorch\nFloatStorage\nX\x01\x00\x00\x000X\x03\x00\x00\x00cpuK\x04tQK\x00K\x02K\x02\x86K\x02K\x01\x86\x89}tRs."
)


def write_pth(path, state):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a/data.pkl", state)
        archive.writestr("a/data/0", np.arange(4, dtype="<f4").tobytes())
    return path


def test_a_state_dict_is_read(tmp_path):
    assert read_checkpoint(write_pth(tmp_path / "a.pth", STATE))["w"].tolist() == [[0, 1], [2, 3]]


def test_a_checkpoint_never_runs_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (tmp_path / "old.pth").write_bytes(pickle.dumps(MakesAFolder(), 2))
    for path in (tmp_path / "old.pth", write_pth(tmp_path / "new.pth", pickle.dumps(MakesAFolder(), 2))):
        with pytest.raises(InputError, match=r"asks for posix\.mkdir"):
            read_checkpoint(path)
    assert not (tmp_path / "made").exists()


@settings(max_examples=500, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    safe=st.booleans(),
    edits=st.lists(st.tuples(st.integers(0, 200), st.integers(0, 255)), max_size=3),
    cut=st.integers(0, 3),
)
def test_a_damaged_file_is_read_within_its_bounds_or_refused(tmp_path, safe, edits, cut):
    data = bytearray(safetensors.numpy.save({"w": np.ones((2, 2), "f4")}) if safe else STATE)
    for position, value in edits:
        data[position % len(data)] = value
    path, data = tmp_path / "a", bytes(data[: len(data) - cut])
    path.write_bytes(data) if safe else write_pth(path, data)
    try:
        weights = read_checkpoint(path)
    except InputError:
        return
    assert all(w.dtype == np.float32 and w.size <= 16 and np.isfinite(w).all() for w in weights.values())
