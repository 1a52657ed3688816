"""Random short programs that write to one square tensor, view it, and read it out of order.

A program is source text, so a failure prints what to run. `call` picks aten's operator or bten's,
`x` is the tensor, `other` and `y` are of its size, and `kept` collects the results.
"""

import random

import torch

SIDE = 4

# Each with the number of its rows and columns.
_VIEWS = [
    *[("{}", 4, 4)] * 5,
    ("{}.t()", 4, 4),
    ("{}[1:]", 3, 4),
    ("{}[:, :3]", 4, 3),
    ("{}[::2]", 2, 4),
    ("{}[1:3, 1:].t()", 3, 2),
    ("{}[2].unsqueeze(1)", 4, 1),
    ("{}.split(2, 1)[1]", 4, 2),
]
# New tensors. Several are copies that a compiler may take for no work at all.
_READS = [
    "{0}.flip(0)",
    "{0}.flip(1)",
    "{0}.roll(1, 0)",
    "{0}.t().contiguous().clone()",
    "{0}.t().clone()",
    "{0}[order]",
    "{0}.clone()",
    "({0} * 1)",
    "({0} + {0}.t())",
    "{0}.cumsum(0)",
    "torch.cat([{0}[1:] + 1, {0}[:1]])",
    "({0} - {0}.sum(0))",
    "call.flip({0}, [0])",
    "call.index_add({0}, 0, order, y)",
    "torch.slice_scatter({0}, y[:2], 0, 1, 3)",
]
# {to} is the destination, and {values} has its shape.
_SCATTERS = [
    "call.scatter_add_({to}, 0, pair[:, None].expand(2, {columns}), {values})",
    "call.index_add_({to}, 0, pair, {values}[:2])",
    "call.index_put_({to}, [pair], {values}[:2], True)",
    "call.masked_scatter_({to}, mask[:{height}, :{columns}], {values}.contiguous())",
]
_OTHER_WRITES = [
    "call.index_copy_({to}, 0, pair, {values}[:2])",
    "call.index_fill_({to}, 0, pair, 7)",
    "call.masked_fill_({to}, mask[:{height}, :{columns}], 5)",
    "call.sub_({to}, {values})",
    "{to}.add_({values})",
    "{to}.copy_({values})",
    "{to}[pair] = {values}[:2]",
    "{to}.fill_(3)",
    "torch._foreach_add_([{to}], [{values}])",
]
# Dynamo takes only a contiguous `out`.
_OUT = "call.add({read}[1:], y[1:], out={name}[1:]) if {name}.is_contiguous() else None"
_KINDS = ["scatter", *["write"] * 5, "out", "name", "name", "name", "view", "other"]
_LAYOUTS = [
    ((4, 4), lambda memory: memory),
    ((6, 4), lambda memory: memory[1:5]),
    ((4, 4), torch.t),
    ((4, 4), lambda memory: memory),
    ((5, 6), lambda memory: memory[1:, 1:5]),
]


def _read(rng, names):
    return rng.choice(_READS).format(rng.choice(names))


def _write(rng, forms, names):
    view, height, columns = rng.choice(_VIEWS)
    top, left = rng.randint(0, SIDE - height), rng.randint(0, SIDE - columns)
    values = _read(rng, names)
    if (height, columns) != (SIDE, SIDE):
        values += f"[{top}:{top + height}, {left}:{left + columns}]"
    return rng.choice(forms).format(
        to=view.format(rng.choice(names)),
        values=values,
        height=height,
        columns=columns,
    )


def program(seed, returns_views=True):
    """The lines of one program. At least one is a scatter that bten's backend takes over."""
    rng = random.Random(seed)
    length = rng.randint(2, 5)
    scatter_at, names, lines = rng.randrange(length), ["x", "x", "x"], []
    for step in range(length):
        kind = "scatter" if step == scatter_at else rng.choice(_KINDS)
        if kind == "scatter":
            lines.append(_write(rng, _SCATTERS, names))
        elif kind == "write":
            lines.append(_write(rng, _OTHER_WRITES, names))
        elif kind == "out":
            lines.append(_OUT.format(read=_read(rng, names), name=rng.choice(names)))
        elif kind == "name":
            lines += [f"t{step} = {_read(rng, names)}"]
            names.append(f"t{step}")
        elif kind == "view" and returns_views:
            lines.append(f"kept.append({rng.choice(_VIEWS)[0].format(rng.choice(names))})")
        else:
            lines.append(f"other.copy_({_read(rng, names)})")
    if rng.random() < 0.5:
        lines.append(f"kept.append({_read(rng, names)})")
    return lines + [f"kept.append({name})" for name in names[3:] if rng.random() < 0.7]


def function_of(lines, call):
    head = "def run(x, other, y, order, pair, mask):"
    body = "\n        ".join([head, "kept = []", *lines, "return kept"])
    # `call` is no global, since torch 2.11 would look for that in this module.
    namespace = {"torch": torch, "__name__": __name__}
    exec(f"def bind(call):\n    {body}\n    return run", namespace)
    return namespace["bind"](call)


def operands(seed, aliased=False):
    """The memory that `x` is all or part of, and the function's arguments.

    The values are small whole numbers, so every order of additions gives the same bits.
    """
    generator = torch.Generator().manual_seed(seed)

    def numbers(*shape):
        return torch.randint(-9, 10, shape, generator=generator).double()

    shape, view = _LAYOUTS[seed % len(_LAYOUTS)]
    memory = numbers(*shape)
    y = memory.view(-1)[: SIDE * SIDE].view(SIDE, SIDE) if aliased else numbers(SIDE, SIDE)
    order, pair, mask = torch.tensor([2, 0, 3, 1]), torch.tensor([1, 0]), numbers(SIDE, SIDE) > 0
    return memory, (view(memory), numbers(SIDE, SIDE), y, order, pair, mask)
