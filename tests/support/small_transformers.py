"""Small transformers, written in the ways that libraries write them, and their export to ONNX."""

import warnings

from classifiers import nn, torch

functional = nn.functional
WIDTH, HEADS, WORDS, LENGTH = 12, 3, 20, 7


def heads(x):
    return x.view(*x.shape[:2], HEADS, -1).transpose(1, 2)


def joined(x):
    return x.transpose(1, 2).reshape(x.shape[0], x.shape[2], WIDTH)


class Block(nn.Module):
    def __init__(self, activation):
        super().__init__()
        self.first, self.second = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH, 1e-12)
        self.q, self.k, self.v, self.mix = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.up, self.down, self.activation = nn.Linear(WIDTH, 20), nn.Linear(20, WIDTH), activation

    def rest(self, x, attended):
        x = x + self.mix(attended)
        return x + self.down(self.activation(self.up(self.second(x))))


class Tokens(nn.Module):
    names = ("input_ids", "attention_mask")

    def __init__(self, activation=functional.gelu):
        super().__init__()
        self.words, self.places = nn.Embedding(WORDS, WIDTH), nn.Embedding(40, WIDTH)
        self.block, self.head = Block(activation), nn.Linear(WIDTH, 5)

    def embedded(self, ids):
        return self.words(ids) + self.places(torch.arange(ids.shape[1]))


class Bert(Tokens):
    """It spells attention out, adds its mask, and has a pooled second output."""

    def forward(self, ids, mask):
        b, x = self.block, self.block.first(self.embedded(ids))
        scores = heads(b.q(x)) @ heads(b.k(x)).transpose(2, 3) / (WIDTH // HEADS) ** 0.5
        weights = (scores + (1.0 - mask[:, None, None].float()) * -10000.0).softmax(-1)
        x = b.rest(x, joined(weights @ heads(b.v(x))))
        return x, self.head(x[:, 0]).tanh()


class MpNet(Tokens):
    """It adds a bias to its scores before the mask, so they are stored whole."""

    def biased(self, scores, padding):
        places = torch.arange(scores.shape[-1])
        return scores + (places[:, None] - places).float().sin() + padding

    def forward(self, ids, mask):
        b, x = self.block, self.embedded(ids)
        padding = (1.0 - mask[:, None, None].float()) * torch.finfo(torch.float32).min
        weights = self.biased(heads(b.q(x)) @ heads(b.k(x)).transpose(2, 3), padding).softmax(-1)
        return b.rest(x, joined(weights @ heads(b.v(x))))


class MaskedFirst(MpNet):
    def biased(self, scores, padding):
        return super().biased(padding + scores, 0.5)


class Roberta(Tokens):
    """It counts positions past the padding, scales its queries oddly, and fills its hidden scores."""

    def forward(self, ids, mask):
        is_real = (ids != 1).long()
        b, x = self.block, self.words(ids) + self.places(is_real.cumsum(1) * is_real + 1)
        scores = heads(b.q(x) * 0.3) @ heads(b.k(x)).transpose(2, 3)
        weights = scores.masked_fill(mask[:, None, None] == 0, -torch.inf).softmax(-1)
        return b.rest(x, joined(weights @ heads(b.v(x))))


class Gpt(Tokens):
    """It splits one product into q, k and v, mixes the batch into its rows, and spells its GELU out."""

    names = ("input_ids",)

    def __init__(self):
        super().__init__(lambda x: 0.5 * x * (1 + torch.tanh(0.7978845608 * (x + 0.044715 * x**3))))

    def forward(self, ids):
        b, x = self.block, self.embedded(ids)
        parts = b.qkv(b.first(x).view(-1, WIDTH)).view(*ids.shape, -1).split(WIDTH, 2)
        x = b.rest(x, joined(functional.scaled_dot_product_attention(*map(heads, parts), is_causal=True)))
        return self.head(x[:, -1:])


class Vit(nn.Module):
    """It takes q, k and v apart along a first axis, as timm does."""

    names = ("pixels",)

    def __init__(self):
        super().__init__()
        self.patches, self.block = nn.Conv2d(3, WIDTH, 4, 4), Block(functional.gelu)
        self.token, self.places = (
            nn.Parameter(torch.randn(1, 1, WIDTH)),
            nn.Parameter(torch.randn(1, 7, WIDTH)),
        )

    def attended(self, q, k, v):
        return functional.scaled_dot_product_attention(q, k, v)

    def forward(self, pixels):
        b, x = self.block, self.patches(pixels).flatten(2).transpose(1, 2)
        x = torch.cat([self.token.expand(x.shape[0], -1, -1), x], 1) + self.places
        parts = b.qkv(b.first(x)).reshape(x.shape[0], 7, 3, HEADS, -1).permute(2, 0, 3, 1, 4).unbind(0)
        return b.rest(x, joined(self.attended(*parts))).mean(1)


class BiasedVit(Vit):
    """A learnt bias on the scores, which the layer `attention` lacks, leaves two batched products."""

    def __init__(self):
        super().__init__()
        self.bias = nn.Parameter(torch.randn(1, HEADS, 7, 7))

    def attended(self, q, k, v):
        return functional.scaled_dot_product_attention(q, k, v, self.bias)


class Stock(nn.Module):
    """PyTorch's own encoder puts the sequence before the batch, and its mask marks the padding."""

    names = ("features", "padding_mask")

    def __init__(self):
        super().__init__()
        self.layer = nn.TransformerEncoderLayer(WIDTH, HEADS, 20, batch_first=True)

    def forward(self, features, mask):
        return self.layer(features, src_key_padding_mask=mask != 0)


class ConvNext(nn.Module):
    names = ("pixels",)

    def __init__(self):
        super().__init__()
        self.stem, self.spread = nn.Conv2d(3, WIDTH, 2, 2), nn.Conv2d(WIDTH, WIDTH, 3, 1, 1, groups=WIDTH)
        self.block = Block(functional.gelu)

    def forward(self, pixels):
        b, x = self.block, self.stem(pixels)
        y = b.down(b.activation(b.up(b.first(self.spread(x).permute(0, 2, 3, 1)))))
        return b.second((x + y.permute(0, 3, 1, 2)).mean((2, 3)))


def trained(family):
    """Returns a model whose norms are not the neutral ones of a new model."""
    torch.manual_seed(0)
    model = family().eval()
    for name, values in model.named_parameters():
        if values.ndim == 1:
            nn.init.normal_(values, name.endswith("weight"), 0.3)
    return model


def export(model, path, dynamo, is_open=True, **options):
    """Exports at batch 2. With `is_open`, the batch and any sequence are left open."""
    shapes = {"pixels": (2, 3, 8, 12), "features": (2, LENGTH, WIDTH)}
    given = tuple(
        torch.zeros(shapes[name]) if name in shapes else torch.ones(2, LENGTH).long() for name in model.names
    )
    axes = [{0: "batch"} if name == "pixels" else {0: "batch", 1: "sequence"} for name in model.names]
    if is_open:
        options |= (
            {"dynamic_shapes": tuple(axes)}
            if dynamo
            else {"dynamic_axes": dict(zip(model.names, axes, strict=True))}
        )
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model, given, path, input_names=list(model.names), dynamo=dynamo, verbose=False, **options
        )
    return path
