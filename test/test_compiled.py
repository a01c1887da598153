"""The cache of machine code follows the code, wherever it lies."""

from types import ModuleType

from featmatch_ros.compiled import cache_folder

SOURCE = """
LIMIT = 3
def inner(x):
    return x + 1
def outer(x):
    return min(inner(x), LIMIT)
"""


def folder_of(source, path="a.py", **modules):
    names = {"__name__": "example", **modules}
    exec(compile(source, path, "exec"), names)
    return cache_folder(names["outer"])


def test_another_path_or_a_comment_keeps_the_cache():
    assert folder_of(SOURCE) == folder_of("# a comment\n" + SOURCE, "elsewhere/a.py")


def test_the_folder_that_numpy_lies_in_keeps_the_cache():
    def folder_with(file):
        numpy, ours = ModuleType("numpy"), ModuleType("featmatch_ros.ours")
        numpy.__file__, ours.np = file, numpy
        return folder_of("def outer(x):\n    return ours.inner(np.abs(x))", np=numpy, ours=ours)

    assert folder_with("one/numpy.py") == folder_with("other/numpy.py")


def test_a_change_in_what_is_called_or_in_a_constant_renews_it():
    changed = [SOURCE.replace("x + 1", "x + 2"), SOURCE.replace("x + 1", "x - 1"), SOURCE.replace("3", "4")]
    assert len({folder_of(source) for source in [SOURCE, *changed]}) == 4
