"""The `onnx` package, imported at its first use. A start with cached engines writes no graph."""

from typing import TYPE_CHECKING

__all__ = ["onnx"]

if TYPE_CHECKING:
    import onnx
else:

    class _Onnx:
        def __getattr__(self, name: str) -> object:
            import onnx

            return getattr(onnx, name)

    onnx = _Onnx()
