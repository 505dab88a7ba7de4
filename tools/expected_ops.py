"""Work out in PyTorch what tests/ops expects, and print it as tests/ops/expected.inc.

    python tools/expected_ops.py > tests/ops/expected.inc

Each example here has a twin of the same name in C. Both fill a tensor from a pattern that its name
determines, so no data is stored, and a result is recorded as its norm and one projection.
"""

from __future__ import annotations

import copy
import math
from collections import OrderedDict
from collections.abc import Callable, Iterable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Results = dict[str, Tensor]

STEPS = 3  # that every example runs for
SEED = 11
MASK32, MASK64, GOLDEN = 2**32 - 1, 2**64 - 1, 0x9E3779B97F4A7C15

# ---- Patterns and random draws ----


def mix(x: int) -> int:
    x &= MASK64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & MASK64
    x = (x ^ x >> 27) * 0x94D049BB133111EB & MASK64
    return x ^ x >> 31


def hash_name(name: str) -> int:
    data = name.encode()
    result = mix(GOLDEN) ^ len(data)
    for start in range(0, len(data) + 1, 8):
        result = mix(result + int.from_bytes(data[start : start + 8], "little"))
    return result


def pattern(name: str, *shape: int) -> Tensor:
    """Uniform in [-1, 1)."""
    start = hash_name(name)
    bits = [mix(start + (i + 1) * GOLDEN) >> 11 for i in range(math.prod(shape))]
    return (torch.tensor(bits).double() * 2**-52 - 1).view(shape)


def first_value(name: str, *shape: int) -> Tensor:
    return pattern(name, *shape) / math.sqrt(math.prod(shape[1:]))


def given(name: str, *shape: int) -> Tensor:
    return first_value(name, *shape).requires_grad_()


def images(*shape: int) -> Tensor:
    return (128 * (pattern("images", *shape) + 1)).floor() / 255


def filled(prefix: str, module: nn.Module) -> nn.Module:
    for name, parameter in module.named_parameters(prefix):
        parameter.data = first_value(name, *parameter.shape)
    return module


def philox(key: int, step: int, index: int) -> int:
    a, b, c, d = index & MASK32, index >> 32, step & MASK32, step >> 32
    for turn in range(10):
        low, high = key + turn * 0x9E3779B9 & MASK32, (key >> 32) + turn * 0xBB67AE85 & MASK32
        first, second = 0xD2511F53 * a, 0xCD9E8D57 * c
        a, b, c, d = second >> 32 ^ b ^ low, second & MASK32, first >> 32 ^ d ^ high, first & MASK32
    return b << 32 | a


def draws(step: int, sample: int, view: int) -> list[float]:
    key, first = SEED ^ hash_name("augment"), (sample * 256 + view) * 256
    return [(philox(key, step, first + i) >> 11) * 2**-53 for i in range(7)]


# ---- Collecting results ----


def with_gradients(y: Tensor, named: Iterable[tuple[str, Tensor]]) -> Results:
    names, tensors = zip(*named, strict=True)
    gradients = torch.autograd.grad((y * pattern("dy", *y.shape)).sum(), tensors)
    return {"y": y} | {f"grad.{name}": g for name, g in zip(names, gradients, strict=True)}


def state_of(prefix: str, module: nn.Module) -> Results:
    state = module.state_dict(prefix=prefix + ".")
    return {name: tensor for name, tensor in state.items() if tensor.is_floating_point()}


def by_view(module: nn.Module, x: Tensor, views: int) -> Tensor:
    return torch.cat([module(view) for view in x.chunk(views)])


# ---- Layers and losses ----


def function(f: Callable[[Tensor], Tensor], scale: float, *shape: int) -> Results:
    x = given("x", *shape)
    return with_gradients(f(x * scale), [("x", x)])


def layer(module: nn.Module, *shape: int, views: int = 1, then_eval: bool = False) -> Results:
    x, net = given("x", *shape), filled("net", module)
    for _ in range(STEPS):
        y = by_view(net, x, views)
    if then_eval:
        y = net.eval()(x)
    statistics = {name: t for name, t in state_of("net", net).items() if "running" in name}
    return with_gradients(y, [("x", x), *net.named_parameters("net")]) | statistics


def sequence(**modules: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(modules))


def head(*widths: int, batch_norm: bool = True) -> nn.Sequential:
    net = nn.Sequential()
    for i in range(1, len(widths) - 1):
        net.add_module(f"fc{i}", nn.Linear(widths[i - 1], widths[i], bias=not batch_norm))
        if batch_norm:
            net.add_module(f"bn{i}", nn.BatchNorm1d(widths[i]))
        net.add_module(f"relu{i}", nn.ReLU())
    net.add_module(f"fc{len(widths) - 1}", nn.Linear(*widths[-2:]))
    return net


def mlp() -> nn.Module:
    return sequence(flatten=nn.Flatten(), **dict(head(784, 512, 512, 1)[:-1].named_children()))


def tiny_conv() -> nn.Module:
    net, channels = nn.Sequential(), [1, 16, 32, 64, 128]
    for i in range(1, len(channels)):
        net.add_module(f"conv{i}", nn.Conv2d(channels[i - 1], channels[i], 3, 2, 1, bias=False))
        net.add_module(f"bn{i}", nn.BatchNorm2d(channels[i]))
        net.add_module(f"relu{i}", nn.ReLU())
    return net.append(nn.Flatten())


def byol_loss(p: Tensor, z: Tensor) -> Tensor:
    (p1, p2), (z1, z2) = p.chunk(2), z.detach().chunk(2)
    return (2 - 2 * F.cosine_similarity(p1, z2) + 2 - 2 * F.cosine_similarity(p2, z1)).mean()


def ntxent_loss(z: Tensor, temperature: float) -> Tensor:
    logits = F.cosine_similarity(z[:, None], z[None], dim=-1) / temperature
    logits = logits.masked_fill(torch.eye(len(z), dtype=torch.bool), -math.inf)
    return F.cross_entropy(logits, torch.arange(len(z)).roll(len(z) // 2))


# ---- Optimizers ----


class Lars(torch.optim.SGD):
    """You et al., 2017: scale each matrix's decayed gradient, and hand it to SGD with momentum."""

    def __init__(
        self, parameters: list[Tensor], lr: float, decay: float, decayed_norm: bool = False
    ) -> None:
        super().__init__(parameters, lr, momentum=0.9)
        self.decay, self.decayed_norm = decay, decayed_norm

    def step(self, closure: None = None) -> None:
        for p in self.param_groups[0]["params"]:
            if p.ndim > 1:
                w, decayed = p.data.norm(), p.grad + self.decay * p.data
                divisor = decayed.norm() if self.decayed_norm else p.grad.norm() + self.decay * w
                p.grad = decayed * 1e-3 * w / divisor
        super().step(closure)


def spare_vectors(parameters: list[Tensor]) -> list[dict[str, object]]:
    return [
        {"params": [p for p in parameters if p.ndim > 1]},
        {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0},
    ]


def cosine(step: int) -> float:
    return (1 + math.cos(math.pi * step / (STEPS + 1))) / 2


def train(
    optimizer: torch.optim.Optimizer,
    loss_at: Callable[[int], Tensor],
    followers: Iterable[tuple[Tensor, Tensor]] = (),
) -> Tensor:
    """The rate falls by a cosine, as does each follower's distance from a momentum of 1."""
    schedule, pairs = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS + 1), [*followers]
    for step in range(STEPS):
        optimizer.zero_grad()
        loss = loss_at(step)
        loss.backward()
        optimizer.step()
        schedule.step()
        for target, online in pairs:
            target.data.lerp_(online.data, 0.01 * cosine(step))
    return loss


def descent(make: Callable[[list[Tensor]], torch.optim.Optimizer]) -> Results:
    net, x = filled("net", nn.Linear(7, 5)), pattern("x", 6, 7)
    train(make([*net.parameters()]), lambda _: net(x).sin().sum())
    return state_of("net", net)


# ---- Augmentation ----


def one_view(
    image: Tensor, u: list[float], size: tuple[int, int], areas: tuple[float, float], jitter: float
) -> Tensor:
    area, ratio = areas[0] + u[0] * (areas[1] - areas[0]), (4 / 3) ** (2 * u[1] - 1)
    height, width = min(math.sqrt(area / ratio), 1), min(math.sqrt(area * ratio), 1)
    y, x = (2 * u[2] - 1) * (1 - height), (2 * u[3] - 1) * (1 - width)
    box = torch.tensor([[[width, 0, x], [0, height, y]]])
    grid = F.affine_grid(box, [1, len(image), *size], align_corners=False)
    view = F.grid_sample(image[None], grid, padding_mode="border", align_corners=False)[0]
    if u[4] < 0.5:
        view = view.flip(-1)
    least = max(0, 1 - jitter)
    brightness, contrast = (least + v * (1 + jitter - least) for v in u[5:])
    view = (view * brightness).clamp(0, 1)
    luma = torch.tensor([0.299, 0.587, 0.114] if len(view) == 3 else [1.0])
    return torch.lerp(luma @ view.mean((1, 2)), view, contrast).clamp(0, 1)


def augment(
    batch: Tensor,
    step: int,
    views: int,
    size: tuple[int, int] = (28, 28),
    areas: tuple[float, float] = (0.4, 1),
    jitter: float = 0.4,
) -> Tensor:
    return torch.stack(
        [
            one_view(image, draws(step, sample, view), size, areas, jitter)
            for view in range(views)
            for sample, image in enumerate(batch)
        ]
    )


def normalise(x: Tensor) -> Tensor:
    means, stds = ([0.5, 0.4, 0.3], [0.2, 0.3, 0.4]) if x.shape[1] == 3 else ([0.286], [0.353])
    return (x - torch.tensor(means).view(-1, 1, 1)) / torch.tensor(stds).view(-1, 1, 1)


# ---- Methods ----


def method(byol: bool, encoder: nn.Module, hidden: int, lr: float, views: int) -> Results:
    online = filled("online", sequence(encoder=encoder, projector=head(512, hidden, 128)))
    target = filled("target", copy.deepcopy(online))
    followers = [*zip(target.parameters(), online.parameters(), strict=True)] if byol else []
    if byol:
        online.add_module("predictor", filled("online.predictor", head(128, hidden, 128)))

    def loss_at(step: int) -> Tensor:
        x = normalise(augment(images(4, 1, 28, 28), step, 2))
        y = by_view(online, x, views)
        return byol_loss(y, by_view(target, x, views)) if byol else ntxent_loss(y, 0.1)

    optimizer = torch.optim.AdamW(spare_vectors([*online.parameters()]), lr, weight_decay=1e-4)
    results = {"loss": train(optimizer, loss_at, followers)} | state_of("online", online)
    return results | state_of("target", target) if byol else results


def encoding() -> Results:
    """Calibrates on the two whole batches of 500, and embeds all."""
    encoder, x = filled("online.encoder", tiny_conv()), normalise(images(1003, 1, 4, 4))
    torch.optim.swa_utils.update_bn(x[:1000].split(500), encoder)
    return {"y": encoder.eval()(x)} | state_of("online.encoder", encoder)


# ---- Scores ----


def knn() -> Results:
    """Accuracies: weighted, with equal votes, and of the bank on itself."""
    rows = pattern("features", 3200, 6)
    labels = (rows[:, :4] + pattern("noise", 3200, 4)).argmax(1)
    rows = F.normalize(rows.float().double())

    def accuracy(queries: slice, k: int, temperature: float) -> Tensor:
        cosines = rows[queries] @ rows[:2101].T
        if not queries.start:
            cosines.fill_diagonal_(-math.inf)
        top, index = cosines.topk(k)
        votes = torch.zeros(len(top), 4).scatter_add(1, labels[index], (top / temperature).exp())
        return 100 * (votes.argmax(1) == labels[queries]).double().mean()

    test, bank = slice(2101, None), slice(2101)
    scores = [accuracy(test, 20, 0.07), accuracy(test, 4, math.inf), accuracy(bank, 7, 0.01)]
    return {"y": torch.stack(scores)}


def probe() -> Results:
    """The accuracy at the one optimum of the loss, which enough epochs must reach."""
    rows = pattern("features", 3200, 6)
    labels = (rows[:, :4] + pattern("noise", 3200, 4)).argmax(1)
    classifier = filled("probe", nn.Linear(6, 4))
    optimizer = torch.optim.LBFGS(classifier.parameters(), max_iter=200, tolerance_change=0)

    def closure() -> Tensor:
        optimizer.zero_grad()
        loss = F.cross_entropy(classifier(rows[:2101]), labels[:2101])
        loss.backward()
        return loss

    optimizer.step(closure)
    return {"y": 100 * (classifier(rows[2101:]).argmax(1) == labels[2101:]).double().mean()}


def examples() -> dict[str, Results]:
    sgd, adamw = partial(torch.optim.SGD, lr=0.1), partial(torch.optim.AdamW, lr=0.1)
    labels, soft = torch.tensor([3, 0, 8, 3, 1]), pattern("targets", 5, 9).softmax(1)
    colour, last = images(3, 3, 9, 13), STEPS - 1
    return {
        "relu": function(F.relu, 1, 37),
        "gelu": function(F.gelu, 5, 37),
        "silu": function(F.silu, 8, 37),
        "sigmoid": function(F.sigmoid, 8, 37),
        "l2_normalize": function(partial(F.normalize, dim=-1), 1, 2, 3, 19),
        "log_softmax": function(partial(F.log_softmax, dim=-1), 30, 2, 3, 19),
        "linear": layer(nn.Linear(7, 5), 2, 3, 7),
        "convolution": layer(nn.Conv2d(3, 5, 3), 2, 3, 6, 7),
        "strided_convolution": layer(nn.Conv2d(3, 5, 4, 3, 2, bias=False), 2, 3, 8, 10),
        "batch_norm": layer(nn.BatchNorm1d(5), 6, 5),
        "batch_norm_views": layer(nn.BatchNorm2d(5), 6, 5, 2, 3, views=3),
        "batch_norm_plain": layer(nn.BatchNorm1d(5, 0.01, 0.3, affine=False), 4, 5, 3),
        "batch_norm_eval": layer(nn.BatchNorm2d(5), 6, 5, 2, 3, then_eval=True),
        "head": layer(head(7, 9, 9, 4), 10, 7, views=2),
        "head_plain": layer(head(7, 9, 4, batch_norm=False), 10, 7),
        "cross_entropy": function(lambda x: F.cross_entropy(x, labels), 9, 5, 9),
        "soft_cross_entropy": function(lambda x: F.cross_entropy(x, soft), 9, 5, 9),
        "byol_loss": function(lambda x: byol_loss(x, pattern("z", 10, 9)), 1, 10, 9),
        "ntxent_loss": function(lambda x: ntxent_loss(x, 0.1), 1, 10, 9),
        "cold_ntxent_loss": function(lambda x: ntxent_loss(x, 0.005), 1, 10, 3),
        "sgd": descent(partial(sgd, momentum=0.9, weight_decay=0.1)),
        "plain_sgd": descent(sgd),
        "nesterov": descent(partial(sgd, momentum=0.8, nesterov=True)),
        "adamw": descent(lambda p: adamw(spare_vectors(p), weight_decay=0.1)),
        "tuned_adamw": descent(partial(adamw, betas=(0.0, 0.95), eps=0.1, weight_decay=0.1)),
        "lars": descent(partial(Lars, lr=5, decay=0.1)),
        "decayed_lars": descent(partial(Lars, lr=5, decay=0.1, decayed_norm=True)),
        "augment": {"y": augment(images(5, 1, 28, 28), last, 2)},
        "augment_colour": {"y": normalise(augment(colour, last, 3, (11, 6), (0.1, 0.9), 1.5))},
        "clean_view": {"y": normalise(F.interpolate(colour, (14, 5), mode="bilinear"))},
        "byol_tiny_conv": method(True, tiny_conv(), 256, 3e-3, views=2),
        "byol_mlp_joint": method(True, mlp(), 1024, 1e-3, views=1),
        "simclr_tiny_conv": method(False, tiny_conv(), 256, 3e-3, views=2),
        "encoding": encoding(),
        "knn": knn(),
        "probe": probe(),
    }


def main() -> None:
    torch.set_default_dtype(torch.float64)
    torch.set_num_threads(1)
    print(f"/* Written by tools/expected_ops.py with PyTorch {torch.__version__}. */")
    for example, results in examples().items():
        for name, tensor in results.items():
            shape = ",".join(map(str, tensor.shape))
            norm, projection = tensor.norm(), (tensor * pattern("along", *tensor.shape)).sum()
            print(f'{{"{example}", "{name}", "[{shape}]", {norm:.14g}, {projection:.14g}}},')


if __name__ == "__main__":
    main()
