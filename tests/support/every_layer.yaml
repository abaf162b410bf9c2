# Small and ragged, with every kind of layer, fan-out, and concats that are both written in place and copied.
input: [3, 17, 15]
layers:
  - {name: stem, op: conv, out: 8, kernel: [5, 3], stride: [2, 1], pad: [2, 1], relu: true}
  - {name: pool, op: maxpool, kernel: 3, stride: 2, pad: 1}
  - {name: a, op: conv, inputs: pool, out: 5, kernel: 1, relu: true}
  - {name: b, op: conv, inputs: pool, out: 12, kernel: 3, pad: 1, relu: true}
  - {name: c, op: conv, inputs: pool, out: 6, kernel: 3, pad: 2, dilation: 2, groups: 2, relu: true}
  - {name: joined, op: concat, inputs: [a, b, c]}
  - {name: smooth, op: avgpool, inputs: pool, kernel: 3, stride: 1, pad: 1}
  - {name: mixed, op: concat, inputs: [joined, smooth, pool]}
  - {name: branch, op: conv, out: 39, kernel: 1}
  - {name: residual, op: sum, inputs: [mixed, branch], relu: true}
  - {name: shrink, op: maxpool, kernel: 2}
  - {name: hidden, op: fc, out: 21, relu: true}
  - {name: left, op: fc, inputs: hidden, out: 10}
  - {name: right, op: fc, inputs: hidden, out: 10}
  - {name: logits, op: sum, inputs: [left, right]}
