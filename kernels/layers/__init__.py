"""The types of layer. Each is one class, which has its keys, shape, cost and float64 reference."""

from .convolution import Convolution
from .dense import FullyConnected
from .fields import LayerOp
from .functions import Hardswish, Scale, Sigmoid, Silu, Softmax
from .interface import LayerType
from .joins import Concat, Product, Sum
from .pools import AveragePool, MaxPool
from .shaping import Constant, Reshape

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
}
