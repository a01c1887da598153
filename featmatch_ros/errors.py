"""The errors that featmatch_ros raises on purpose. Each message names its cause."""


class FeatmatchError(Exception):
    """Base of every error below."""


class InputError(FeatmatchError, ValueError):
    """A bad image, file or option, or something that is not installed. Nothing has changed."""


class StaleFrameError(InputError):
    """The frame's stamp repeats or precedes the last one. Skip it and carry on."""


class BackendError(FeatmatchError, RuntimeError):
    """CUDA, TensorRT or ONNX Runtime failed. Close the matcher and open a new one."""


class ContextLostError(BackendError):
    """The CUDA context is beyond use. Only a new process can use the GPU again."""
