# Three chains of twenty linear layers, added up: the MLP of Caffe2's convnet benchmark.
input: [256]
blocks:
  row:
    - {name: fc_<i>_0, op: fc, inputs: fc_<i-1>_0, out: 256}
    - {name: fc_<i>_1, op: fc, inputs: fc_<i-1>_1, out: 256}
    - {name: fc_<i>_2, op: fc, inputs: fc_<i-1>_2, out: 256}
layers:
  - {name: fc_1_0, op: fc, inputs: data, out: 256}
  - {name: fc_1_1, op: fc, inputs: data, out: 256}
  - {name: fc_1_2, op: fc, inputs: data, out: 256}
  - {block: row, repeat: [2, 20]}
  - {name: sum, op: sum, inputs: [fc_20_0, fc_20_1, fc_20_2]}
  - {name: last, op: fc, out: 1000}
