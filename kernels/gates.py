"""The activations that both devices compute in one form: x × sigmoid(x × P(x²)), for a polynomial P.

GELU is x × Φ(x), where Φ(x) = (1 + erf(x / √2)) / 2. Its P is a weighted minimax fit to logit(Φ(x)) / x,
which leaves GELU off by under 7e-8 for any x. That is about float32's own rounding of 1 + erf.
"""

from math import log, pi, sqrt

from .problems import Function

TERMS = 7
_TANH = 2 * sqrt(2 / pi)
_POLYNOMIALS: dict[Function, tuple[float, ...]] = {
    "silu": (1.0,),
    "gelu_tanh": (_TANH, 0.044715 * _TANH),
    "gelu": (
        1.59576899,
        0.0726678227,
        -6.59094928e-05,
        -0.000110555892,
        7.94622759e-06,
        -2.6729381e-07,
        3.61872824e-09,
    ),
}
#: Each function is x / (1 + 2^(x × Q(x²))). These are the TERMS coefficients of Q, from the constant on.
GATES = {
    name: tuple(-each / log(2) for each in terms) + (0.0,) * (TERMS - len(terms))
    for name, terms in _POLYNOMIALS.items()
}
LARGEST_SQUARE = 1e4  # Every gate is fully open or shut by this x², so x² is held to it and stays finite.
