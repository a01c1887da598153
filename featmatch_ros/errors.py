"""The errors that featmatch_ros raises on purpose. Each message names its cause."""


class FeatmatchError(Exception):
    """Base of every error below."""


class InputError(FeatmatchError, ValueError):
    """A bad image, file or option, unless a subclass names another cause. Nothing has changed."""


class MissingDependencyError(InputError):
    """A package or library that this needs is not installed, is too old, or does not load."""


class NoGpuError(InputError):
    """There is no NVIDIA driver, or no GPU that it can offer."""


class EngineBuildError(InputError):
    """TensorRT cannot make an engine of a graph."""


class SelfCheckError(InputError):
    """The loaded networks gave wrong matches for a pair of images with a known answer."""


class StaleFrameError(InputError):
    """The frame's stamp repeats or precedes the last one. Skip it and carry on."""


class ReplayError(FeatmatchError):
    """A replayed frame got no answer, or the nodes did not start."""


class BackendError(FeatmatchError, RuntimeError):
    """CUDA, TensorRT or ONNX Runtime failed. Close the matcher and open a new one."""


class ContextLostError(BackendError):
    """The CUDA context is beyond use. Only a new process can use the GPU again."""
