"""Small image classifiers in PyTorch, each with the habits of a well-known family."""

import warnings

from models import optional

torch = optional("torch")
nn, functional = torch.nn, torch.nn.functional
IMAGE = (3, 31, 29)


class Applied(nn.Module):
    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, x):
        return self.function(x, *self.parts)


def unit(c, k, kernel, activation=nn.Identity, **options):
    conv = nn.Conv2d(c, k, kernel, **{"padding": kernel // 2, "bias": False} | options)
    return nn.Sequential(conv, nn.BatchNorm2d(k), activation())


def residual(*parts, shortcut=None):
    return Applied(lambda x, body, side: body(x) + side(x), nn.Sequential(*parts), shortcut or nn.Identity())


def excite(c, activation, gate):
    parts = nn.AdaptiveAvgPool2d(1), nn.Conv2d(c, 4, 1), activation(), nn.Conv2d(4, c, 1), gate()
    return Applied(lambda x, scale: scale(x) * x, nn.Sequential(*parts))


def resnet():
    down = residual(
        unit(8, 16, 3, nn.ReLU, stride=2), unit(16, 16, 3, groups=4), shortcut=unit(8, 16, 1, stride=2)
    )
    same = residual(unit(16, 16, 3, nn.ReLU, dilation=2, padding=2), unit(16, 16, 3))
    stem = unit(3, 8, 7, nn.ReLU, stride=2), nn.MaxPool2d(3, 2, 1)
    head = nn.AdaptiveAvgPool2d(1), Applied(lambda x: x.view(x.size(0), -1)), nn.Linear(16, 10)
    return nn.Sequential(*stem, down, nn.ReLU(), same, nn.ReLU(), *head)


def mobilenet_v2():
    block = residual(unit(8, 24, 1, nn.ReLU6), unit(24, 24, 3, nn.ReLU6, groups=24), unit(24, 8, 1))
    head = Applied(lambda x: x.mean((2, 3))), nn.Dropout(), nn.Linear(8, 10)
    return nn.Sequential(unit(3, 8, 3, nn.ReLU6, stride=2), block, *head)


def mobilenet_v3():
    body = unit(8, 8, 5, nn.Hardswish, groups=8), excite(8, nn.ReLU, nn.Hardsigmoid), unit(8, 8, 1)
    head = (
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(8, 12),
        nn.Hardswish(),
        nn.Linear(12, 10, bias=False),
    )
    return nn.Sequential(unit(3, 8, 3, nn.Hardswish, stride=2), residual(*body), *head)


def efficientnet():
    stem = nn.ZeroPad2d((0, 1, 0, 1)), unit(3, 8, 3, nn.SiLU, stride=2, padding=0)
    body = unit(8, 8, 4, nn.SiLU, groups=8, padding="same"), excite(8, nn.SiLU, nn.Sigmoid), unit(8, 8, 1)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 10), nn.Softmax(1)
    return nn.Sequential(*stem, residual(*body), *head)


def densenet():
    def grow(c):
        layer = nn.Sequential(nn.BatchNorm2d(c), nn.ReLU(), nn.Conv2d(c, 4, 3, padding=1, bias=False))
        return Applied(lambda x, new: torch.cat([x, new(x)], 1), layer)

    pools = nn.AvgPool2d(3, 2, 1), nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False)
    head = nn.Flatten(), nn.Linear(14 * 5 * 5, 12), nn.BatchNorm1d(12), nn.ReLU(), nn.Linear(12, 10)
    return nn.Sequential(nn.Conv2d(3, 6, 3, 2, 1), grow(6), grow(10), nn.BatchNorm2d(14), *pools, *head)


def squeezenet():
    def shuffle(x):
        n, c, h, w = x.shape
        return x.view(n, 2, c // 2, h, w).transpose(1, 2).reshape(n, c, h, w)

    mean, std = torch.tensor([0.4, 0.5, 0.6]).view(1, 3, 1, 1), torch.tensor([0.2, 0.3, 0.4]).view(3, 1, 1)
    branches = nn.Conv2d(4, 6, 1), nn.Conv2d(4, 6, 3, padding=1)
    fire = Applied(lambda x, *parts: torch.cat([part(x).relu() for part in parts], 1), *branches)
    stem = Applied(lambda x: (x - mean) / std), nn.Conv2d(3, 4, 3, 2), nn.MaxPool2d(3, 2, ceil_mode=True)
    head = nn.Conv2d(12, 10, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    return nn.Sequential(*stem, fire, Applied(shuffle), *head)


FAMILIES = [resnet, mobilenet_v2, mobilenet_v3, efficientnet, densenet, squeezenet]


def trained(family):
    """With statistics and scales that are not the neutral ones of a new model."""
    torch.manual_seed(0)
    model = family().eval()
    for part in model.modules():
        if isinstance(part, nn.BatchNorm1d | nn.BatchNorm2d):
            for values in (part.weight, part.running_var):
                nn.init.uniform_(values, 0.5, 3)
            for values in (part.bias, part.running_mean):
                nn.init.normal_(values, 0, 0.3)
    return model


def export(model, path, batch=1, dynamic=False, **options):
    if dynamic and options["dynamo"]:
        batch, options["dynamic_shapes"] = 2, ({0: torch.export.Dim.DYNAMIC},)
    elif dynamic:
        options |= {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model, (torch.zeros(batch, *IMAGE),), path, verbose=False, **options)
    return path
