import re
from pathlib import Path

import pytest
from benchbook.workflow.base.errors import InputError
from benchbook.workflow.workloads.network_file import read_network
from running import missing


def read(*layers, head="input: [3, 8, 8]"):
    Path("net.yaml").write_text(f"{head}\nlayers:\n" + "".join(f"  - {{{layer}}}\n" for layer in layers))
    return read_network(Path("net.yaml"))


def test_names_and_inputs_have_defaults():
    workload = read(
        "op: Conv, out: 1e1, kernel: [1, 3], relu: yes",
        "op: maxpool, kernel: 2",
        "name: no, op: fc, out: '4'",
    )
    assert workload.name == "net"
    assert [(layer.name, layer.inputs, layer.out_shape, layer.relu) for layer in workload.problem.layers] == [
        ("conv1", ("data",), (10, 8, 6), True),
        ("maxpool1", ("conv1",), (10, 4, 3), False),
        ("no", ("maxpool1",), (4,), False),
    ]


def test_a_repeated_block_follows_on_from_itself():
    head = "input: 6\nblocks:\n  res: [{name: f<i>, op: fc, out: <n>},"
    head += " {name: s<i>, op: sum, inputs: [<input>, f<i>]}]"
    layers = read("block: res, repeat: 2, n: 6", head=head).problem.layers
    assert [layer.inputs for layer in layers] == [("data",), ("data", "f1"), ("s1",), ("s1", "f2")]


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        (["op: conv, out: 4, kernel: 9"], "line 3: layers: layer 'conv1': the output would be empty"),
        (["op: cnov, out: 4"], "did you mean 'conv'"),
        (["op: conv, out: 4, kernal: 3"], "did you mean 'kernel'"),
        (["op: conv, out: 4"], "conv needs kernel"),
        (["op: fc, out: 4, stride: 2"], "fc takes no stride"),
        (["op: fc, out: 0"], "layers.out: must be greater than or equal to 1"),
        (["op: conv, out: 4, kernel: 1, groups: 2"], "groups (2) must divide"),
        (["op: maxpool, kernel: 2, pad: 2"], "at most half its kernel"),
        (
            ["op: fc, out: 4", "op: conv, out: 4, kernel: 1"],
            "line 4: layers: layer 'conv1': conv needs [channels",
        ),
        (["op: fc, out: 4", "op: fc, out: 4, inputs: fc11"], "did you mean 'fc1'"),
        (
            ["op: fc, out: 4", "op: fc, out: 4, inputs: data"],
            "line 3: layers: no later layer uses the output of 'fc1'",
        ),
        (["name: a, op: fc, out: 4", "name: a, op: fc, out: 4"], "already taken"),
        (["op: fc, out: 4", "op: sum, inputs: [data, fc1]"], "needs inputs of one shape"),
        (["op: conv, out: 4, kernel: 1"], "the last layer must give one value per class"),
        (["block: nothing"], "unknown block 'nothing'"),
        (
            ["op: fc, out: 4", "op: sigmoid"],
            "sigmoid has no backward pass; give the network `inference: true`",
        ),
        (["op: fc, out: 4, clip: [0, 6]"], "clip has no backward pass"),
        (["op: conv, out: 4, kernel: 9, extra_pad: 1"], "extra_pad has no backward pass"),
        (["op: maxpool, kernel: 2, dilation: 7"], "a dilated pool has no backward pass"),
    ],
)
def test_mistakes_are_named(layers, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(*layers)


@pytest.mark.parametrize(
    ("use", "message"),
    [("n: 2, repeat: 1e9", "limit of 10000 layers"), ("", "needs a value for 'n'"), ("nn: 2", "'n'?")],
)
def test_mistakes_in_the_use_of_a_block(use, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(f"block: b, {use}", head="input: 2\nblocks: {b: [{op: fc, out: <n>}]}")


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        (["op: fc, out: 4, relu: true, clip: [0, 6]"], "give relu or clip, not both"),
        (["op: fc, out: 4, clip: 6"], "a clip is [low, high]"),
        (["op: fc, out: 4, clip: [0, nan]"], "layers.clip"),
        (["op: conv, out: 4, kernel: 1, extra_pad: -1"], "takes away more than the pad"),
        (["op: maxpool, kernel: 2, extra_pad: 2"], "nothing but padding"),
        (["op: maxpool, kernel: 2, stride: 1, pad: 2, dilation: 9"], "nothing but padding"),
        (["op: avgpool, kernel: 3, pad: 1, counted_pad: 2"], "is more than the padding"),
        (["op: reshape, shape: [5, 8, 8]"], "[3, 8, 8] cannot be reshaped to [5, 8, 8]"),
        (["op: reshape, shape: 192, axes: [0, 0, 1]"], "must name each axis"),
        (["op: constant, shape: [2, 1, 1]", "op: mul, inputs: [data, constant1]"], "inputs of one shape"),
        (["op: constant, shape: 4", "op: sigmoid"], "only concat, sum and mul can read the constant"),
        (["op: mul, inputs: data"], "mul takes two inputs"),
    ],
)
def test_mistakes_in_a_network_for_inference_are_named(layers, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(*layers, head="input: [3, 8, 8]\ninference: true")


TOKENS = "tokens: [ids, mask]\ninference: true"
WORDS = "name: w, op: embedding, rows: 9, out: 4"
ATTEND = "op: attention, inputs: [w, w, w, mask], heads: 2"


def test_a_network_for_tokens_is_made_anew_at_each_sequence_length():
    workload = read(
        WORDS,
        "name: p, op: constant, shape: [sequence, 4]",
        "op: sum, inputs: [w, p]",
        head=TOKENS.replace(", mask", ""),
    )
    short, long = (each.problem for each in workload.at_batch(3).at_sequences([1, 700]))
    assert [(each.batch, each.sequence, each.parameters["p.weight"]) for each in (short, long)] == [
        (3, 1, (1, 4)),
        (3, 700, (700, 4)),
    ]
    assert [(each.values, each.number) for each in read(WORDS, ATTEND, head=TOKENS).problem.inputs] == [
        ("indices", 9),
        ("mask", 0),
    ]


def test_a_network_needs_to_fit_only_the_grids_lengths():
    layers = "[{op: embedding, rows: 66, out: 4, padding_token: 1}]"
    Path("net.yaml").write_text(f"tokens: [ids]\ninference: true\nlayers: {layers}")
    grid = {"networks": ["net.yaml"], "operators": None, "engines": ["numba-cpu"], "batch_sizes": [1]}
    assert [each.sequence_length for each in missing(**grid, sequence_lengths=[8, 64])] == [8, 64]
    with pytest.raises(InputError, match=r"net.yaml, line 3: .* too few .* \(at sequence 65\)"):
        missing(**grid, sequence_lengths=[8, 65])


def test_only_an_input_with_the_word_sequence_takes_the_grids_lengths():
    for shape, lengths in ("[sequence, 4]", [5, 6]), ("[7, 4]", [None]):
        workload = read("op: linear, out: 3", head=f"input: {shape}\ninference: true")
        assert [each.problem.sequence for each in workload.at_sequences([5, 6])] == lengths


@pytest.mark.parametrize(
    ("head", "layers", "message"),
    [
        (TOKENS, [WORDS], "'mask' must be read either by embeddings, or by attentions"),
        (TOKENS, [WORDS, ATTEND.replace("mask", "ids")], "'ids' must be read either"),
        (TOKENS, [WORDS, ATTEND.replace("2", "3")], "heads (3) must divide the features (4)"),
        (TOKENS, [WORDS, "op: attention, inputs: [w, w], heads: 1"], "takes queries, keys, values"),
        (
            TOKENS,
            [WORDS, "op: attention, inputs: [w, w, w, w], heads: 1"],
            "a value for each of the 128 keys",
        ),
        (TOKENS, [WORDS, "op: fc, out: 3"], "fc takes no sequence; use linear"),
        (
            TOKENS,
            [WORDS, "op: matmul, inputs: [w, w]"],
            "with 4 columns cannot be multiplied by ones with 128 rows",
        ),
        (
            TOKENS,
            [WORDS, "op: slice, start: [0, 2], shape: [1, 3]"],
            "[128, 4] has no part [1, 3] that starts at",
        ),
        (TOKENS, [WORDS + ", padding_token: 1"], "9 rows are too few for the positions of 128 tokens"),
        (TOKENS, [WORDS, "op: layer_norm, eps: -1"], "eps"),
        ("tokens: [ids]", [WORDS], "give the network `inference: true`"),
        ("tokens: [labels]\ninference: true", [WORDS], "'labels' is taken"),
        ("tokens: [ids]\ninput: [3]\ninference: true", [WORDS], "either `input` with a shape, or `tokens`"),
        ("inference: true", [WORDS], "either `input` with a shape, or `tokens`"),
        ("input: [3]\ninference: true", [WORDS], "an embedding reads one of the inputs that `tokens` names"),
        ("input: [3]\ninference: true", ["op: linear, out: 2"], "linear needs [tokens, features]"),
        ("input: [128]\ninference: true", ["op: reshape, shape: [sequence, 1]"], "input has no sequence"),
    ],
)
def test_mistakes_in_a_transformer_are_named(head, layers, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(*layers, head=head)
