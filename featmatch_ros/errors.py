"""The errors that featmatch_ros raises on purpose. Each message names its cause."""


class FeatmatchError(Exception):
    """Base of every error below."""


class InputError(FeatmatchError, ValueError):
    """A bad image, file or option. Nothing has changed."""


class StaleFrameError(InputError):
    """The frame's stamp repeats or precedes the last one. Skip it and carry on."""


class MissingDependencyError(FeatmatchError):
    """A package or library that this needs is not installed, is too old, or does not load."""


class ReplayError(FeatmatchError):
    """A replayed frame got no answer, or the nodes did not start."""


class BackendError(FeatmatchError, RuntimeError):
    """CUDA, TensorRT or ONNX Runtime cannot start, or has failed. Close the matcher and open a new one."""


class NoGpuError(BackendError):
    """There is no NVIDIA driver, or no GPU that it can offer."""


class EngineBuildError(BackendError):
    """TensorRT cannot make an engine of a graph."""


class SelfCheckError(BackendError):
    """The loaded networks gave wrong matches for a pair of images with a known answer."""


class ContextLostError(BackendError):
    """The CUDA context is beyond use. Only a new process can use the GPU again."""
