"""Networks from ONNX files: reading and checking one, turning it into layers, and finding it again."""

from importlib.util import find_spec


def require_onnx(subject: str) -> None:
    """Raises ValueError unless onnx is installed. Call it before importing a module from here.

    Only `notes` and `definition` do without it.
    """
    if not find_spec("onnx"):
        raise ValueError(f"{subject} needs the onnx package; install benchbook's extra onnx")
