# The float32 sums of Knet's benchmarks, restated for row-major arrays.
operators:
  - {op: reduce, shape: [100, 100], axis: 1}
  - {op: reduce, shape: [100, 100], axis: 0}
  - {op: reduce, shape: [500, 500], axis: 1}
  - {op: reduce, shape: [500, 500], axis: 0}
  - {op: reduce, shape: [1000, 100], axis: 1}
  - {op: reduce, shape: [1000, 100], axis: 0}
  - {op: reduce, shape: [100, 1000], axis: 1}
  - {op: reduce, shape: [100, 1000], axis: 0}
  - {op: reduce, shape: [60000, 100], axis: 1}
  - {op: reduce, shape: [60000, 100], axis: 0}
  - {op: reduce, shape: [100, 60000], axis: 1}
  - {op: reduce, shape: [100, 60000], axis: 0}
