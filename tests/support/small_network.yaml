# The least that is a convolutional network, for tests in which the PTX interpreter runs it many times.
input: [4, 6, 6]
layers:
  - {name: conv, op: conv, out: 4, kernel: 3, relu: true}
  - {name: pool, op: maxpool, kernel: 2}
  - {name: logits, op: fc, out: 5}
