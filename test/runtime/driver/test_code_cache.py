from featmatch_ros.runtime.driver import code_cache
from featmatch_ros.runtime.driver.compiler import Program, nvrtc
from support.gpu import skip_without


def program(value):
    return Program(
        {"set.cu": 'extern "C" __global__ void set(float* out) { *out = VALUE; }'}, {"VALUE": value}, {}
    )


def test_code_is_compiled_once_unless_its_file_is_damaged_and_old_files_go(home, monkeypatch):
    skip_without(nvrtc)
    monkeypatch.setattr(code_cache, "MAX_FILES", 2)
    code = code_cache.machine_code(program(1.5), 87)
    (path,) = home.glob("kernels/*")
    written = path.stat().st_ino
    assert code_cache.machine_code(program(1.5), 87) == code
    assert path.stat().st_ino == written
    path.write_bytes(path.read_bytes()[:-9])
    assert code_cache.machine_code(program(1.5), 87) == code
    assert code not in (code_cache.machine_code(program(2.5), 87), code_cache.machine_code(program(1.5), 75))
    assert len(list(home.glob("kernels/*"))) == 2
