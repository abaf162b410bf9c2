"""Networks from ONNX files: reading and checking one, turning it into layers, and finding it again."""

from importlib.util import find_spec


def require_onnx(subject: str) -> None:
    """The other modules here import onnx, but for `places`. Raises ValueError if it is missing."""
    if not find_spec("onnx"):
        raise ValueError(f"{subject} needs the onnx package; install benchbook's extra onnx")
