# ViT-B/16 with its classifier. An image becomes 196 patches, after one class token.
input: [3, 224, 224]
inference: true
blocks:
  encoder:
    - {name: norm<i>a, op: layer_norm, eps: 1.0e-6}
    - {name: query<i>, op: linear, inputs: norm<i>a, out: 768}
    - {name: key<i>, op: linear, inputs: norm<i>a, out: 768}
    - {name: value<i>, op: linear, inputs: norm<i>a, out: 768}
    - {name: attention<i>, op: attention, inputs: [query<i>, key<i>, value<i>], heads: 12}
    - {name: mix<i>, op: linear, out: 768}
    - {name: sum<i>a, op: sum, inputs: [mix<i>, <input>]}
    - {name: norm<i>b, op: layer_norm, eps: 1.0e-6}
    - {name: up<i>, op: linear, out: 3072}
    - {op: gelu}
    - {name: down<i>, op: linear, out: 768}
    - {name: sum<i>b, op: sum, inputs: [down<i>, sum<i>a]}
layers:
  - {name: conv, op: conv, out: 768, kernel: 16, stride: 16}
  - {name: patches, op: reshape, view: [768, 196], axes: [1, 0], shape: [196, 768]}
  - {name: class, op: constant, shape: [1, 768]}
  - {name: tokens, op: concat, inputs: [class, patches]}
  - {name: positions, op: constant, shape: [197, 768]}
  - {op: sum, inputs: [tokens, positions]}
  - {block: encoder, repeat: 12}
  - {name: norm, op: layer_norm, eps: 1.0e-6}
  - {name: first, op: slice, start: [0, 0], shape: [1, 768]}
  - {name: head, op: linear, out: 1000}
