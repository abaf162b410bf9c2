"""Textbook operation, byte and memory counts."""

from math import prod

from ...kernels.problems import Network, Problem, Shape

_FLOAT = 4


def forward_flops(problem: Problem) -> int:
    """Two per multiply-accumulate, one per reduced element. Bias, ReLU and pooling are not counted."""
    if problem.op == "network":
        return 2 * problem.batch * sum(layer.macs for layer in problem.layers)
    if problem.op == "conv":
        return 2 * prod(problem.y_shape) * prod(problem.w_shape[1:])
    if problem.op == "reduce":
        return prod(problem.shape)
    return 2 * problem.m * problem.n * problem.k


def forward_bytes(problem: Problem) -> int:
    """The least traffic: every input read once and every output written once. A flag is one bit."""
    if problem.op == "network":
        images = problem.batch * (prod(problem.input_shape) + (problem.classes if problem.layers else 0))
        return _FLOAT * (images + _elements(*problem.parameters.values()))
    if problem.op == "conv":
        bias = problem.k if problem.bias else 0
        return _FLOAT * (_elements(problem.x_shape, problem.w_shape, problem.y_shape) + bias)
    if problem.op == "reduce":
        return _FLOAT * _elements(problem.shape, problem.out_shape)
    a = problem.m * problem.k
    return _FLOAT * (problem.k + problem.m) * problem.n + (
        -(-a // 8) if problem.op == "gemm_bin" else _FLOAT * a
    )


def parameter_count(network: Network) -> int:
    """As published: a folded batch normalisation has a scale for each channel, besides the bias."""
    scales = sum(layer.out_shape[0] for layer in network.layers if layer.batchnorm)
    return _elements(*network.parameters.values()) + scales


def network_summary(network: Network) -> str:
    if network.layers or not network.model:
        return f"{len(network.layers)} layers, {parameter_count(network):,} parameters"
    return f"{sum(count for _, count in network.model.operators)} ONNX nodes"


def activation_count(network: Network) -> int:
    """Per image, the input included."""
    return _elements(network.input_shape, *(layer.out_shape for layer in network.layers))


def _elements(*shapes: Shape) -> int:
    return sum(map(prod, shapes))
