# Small and ragged, with every layer of a transformer, and every older layer that takes a sequence.
tokens: [ids, mask]
inference: true
layers:
  - {name: words, op: embedding, rows: 3, out: 12}
  - {name: places, op: embedding, inputs: ids, rows: 600, out: 12, padding_token: 1}
  - {name: ramp, op: constant, shape: [sequence, 12]}
  - {name: tokens, op: sum, inputs: [words, places, ramp]}
  - {name: normed, op: layer_norm, eps: 0.1}
  - {name: query, op: linear, out: 12}
  - {name: key, op: linear, inputs: normed, out: 12, clip: [-1, 1]}
  - {name: padded, op: attention, inputs: [query, key, normed, mask], heads: 3}
  - {name: both, op: attention, inputs: [padded, key, query, mask], heads: 4, causal: true}
  - {name: up, op: linear, out: 256}
  - {name: fused, op: gelu}
  - {name: down, op: linear, out: 12}
  - {name: residual, op: sum, inputs: [down, tokens]}
  - {name: marker, op: constant, shape: [3, 12]}
  - {name: longer, op: concat, inputs: [marker, residual]}
  - {name: cross, op: attention, inputs: [longer, key, query], heads: 1, causal: true}
  - {name: odd, op: linear, out: 7}
  - {name: fused_too, op: gelu_tanh}
  - {name: normed_too, op: layer_norm}
  - {name: scaled, op: scale}
  - {name: scores, op: matmul, inputs: [scaled, normed_too], transposed: true}
  - {name: shares, op: softmax}
  - {name: mixed, op: matmul, inputs: [shares, cross]}
  - {name: tail, op: slice, start: [-4, 2], shape: [4, 9]}
  - {name: turned, op: reshape, view: [2, 2, 9], axes: [0, 2, 1], shape: [18, 2]}
  - {name: pairs, op: matmul, inputs: [turned, tail], groups: 2}
  - {name: map, op: reshape, view: [18, 9], axes: [1, 0], shape: [9, 6, 3]}
  - {name: by_pixel, op: layer_norm}
  - {name: bent, op: gelu}
  - {name: out, op: tanh}
