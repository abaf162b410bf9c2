"""The types of layer. Each is one class, which has its keys, shape, cost and float64 reference."""

from .convolution import Convolution
from .dense import FullyConnected
from .fields import LayerOp
from .functions import Gelu, GeluTanh, Hardswish, Scale, Sigmoid, Silu, Softmax, Tanh
from .interface import LayerType
from .joins import Concat, Product, Sum
from .pools import AveragePool, MaxPool
from .sequences import Attention, BatchedProduct, Embedding, LayerNorm, Linear
from .shaping import Constant, Reshape, Slice

LAYER_TYPES: dict[LayerOp, LayerType] = {
    "conv": Convolution(),
    "fc": FullyConnected(),
    "maxpool": MaxPool(),
    "avgpool": AveragePool(),
    "concat": Concat(),
    "sum": Sum(),
    "sigmoid": Sigmoid(),
    "silu": Silu(),
    "hardswish": Hardswish(),
    "mul": Product(),
    "scale": Scale(),
    "constant": Constant(),
    "reshape": Reshape(),
    "softmax": Softmax(),
    "gelu": Gelu(),
    "gelu_tanh": GeluTanh(),
    "tanh": Tanh(),
    "slice": Slice(),
    "embedding": Embedding(),
    "linear": Linear(),
    "layer_norm": LayerNorm(),
    "attention": Attention(),
    "matmul": BatchedProduct(),
}
