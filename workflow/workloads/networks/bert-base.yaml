# The encoder of BERT-base, without its pooler. Its output has the features of every token.
tokens: [input_ids, token_type_ids, attention_mask]
inference: true
blocks:
  encoder:
    - {name: query<i>, op: linear, inputs: <input>, out: 768}
    - {name: key<i>, op: linear, inputs: <input>, out: 768}
    - {name: value<i>, op: linear, inputs: <input>, out: 768}
    - {name: attention<i>, op: attention, inputs: [query<i>, key<i>, value<i>, attention_mask], heads: 12}
    - {name: mix<i>, op: linear, out: 768}
    - {op: sum, inputs: [mix<i>, <input>]}
    - {name: norm<i>a, op: layer_norm, eps: 1.0e-12}
    - {name: up<i>, op: linear, out: 3072}
    - {op: gelu}
    - {name: down<i>, op: linear, out: 768}
    - {op: sum, inputs: [down<i>, norm<i>a]}
    - {name: norm<i>b, op: layer_norm, eps: 1.0e-12}
layers:
  - {name: words, op: embedding, inputs: input_ids, rows: 30522, out: 768}
  - {name: types, op: embedding, inputs: token_type_ids, rows: 2, out: 768}
  - {name: positions, op: constant, shape: [sequence, 768]}
  - {op: sum, inputs: [words, types, positions]}
  - {name: norm0, op: layer_norm, eps: 1.0e-12}
  - {block: encoder, repeat: 12}
