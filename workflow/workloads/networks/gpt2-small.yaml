# The pass of GPT-2 small over a prompt. Its output has the logits of the token that comes next.
tokens: [input_ids]
inference: true
blocks:
  decoder:
    - {name: norm<i>a, op: layer_norm}
    - {name: query<i>, op: linear, inputs: norm<i>a, out: 768}
    - {name: key<i>, op: linear, inputs: norm<i>a, out: 768}
    - {name: value<i>, op: linear, inputs: norm<i>a, out: 768}
    - {name: attention<i>, op: attention, inputs: [query<i>, key<i>, value<i>], heads: 12, causal: true}
    - {name: mix<i>, op: linear, out: 768}
    - {name: sum<i>a, op: sum, inputs: [mix<i>, <input>]}
    - {name: norm<i>b, op: layer_norm}
    - {name: up<i>, op: linear, out: 3072}
    - {op: gelu_tanh}
    - {name: down<i>, op: linear, out: 768}
    - {name: sum<i>b, op: sum, inputs: [down<i>, sum<i>a]}
layers:
  - {name: words, op: embedding, rows: 50257, out: 768}
  - {name: positions, op: constant, shape: [sequence, 768]}
  - {op: sum, inputs: [words, positions]}
  - {block: decoder, repeat: 12}
  - {name: norm, op: layer_norm}
  - {name: last, op: slice, start: [-1, 0], shape: [1, 768]}
  - {name: head, op: linear, out: 50257}
