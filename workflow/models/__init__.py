"""Networks from ONNX files: reading and checking one, turning it into layers, and finding it again."""
