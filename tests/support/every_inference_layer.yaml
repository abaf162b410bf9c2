# Small and ragged, with every layer and option that only a network for inference may have.
input: [3, 17, 15]
inference: true
layers:
  - {name: stem, op: conv, out: 8, kernel: 4, stride: 2, pad: 1, extra_pad: [1, -1], clip: [-0.5, 1.5]}
  - {name: expand, op: conv, out: 20, kernel: 1, batchnorm: true, clip: [0, 2]}
  - {name: depthwise, op: conv, out: 20, groups: 20, kernel: 3, pad: 1, clip: [null, 1]}
  - {name: swished, op: hardswish}
  - {name: squeeze, op: avgpool, kernel: [9, 7]}
  - {name: excite, op: fc, out: 20}
  - {name: gate, op: sigmoid}
  - {name: gate_map, op: reshape, shape: [20, 1, 1]}
  - {name: gated, op: mul, inputs: [gate_map, swished]}
  - {name: project, op: conv, out: 8, kernel: 3, pad: 1}
  - {name: residual, op: sum, inputs: [stem, project], clip: [-1, 1]}
  - {name: again, op: conv, out: 8, kernel: 1}
  - {name: ramp, op: constant, shape: [1, 9, 7]}
  - {name: unfused, op: sum, inputs: [residual, again, ramp], relu: true}
  - {name: most, op: maxpool, inputs: unfused, kernel: 2, stride: 2, extra_pad: 1}
  - {name: mean, op: avgpool, inputs: unfused, kernel: 3, stride: 2, pad: 1, counted_pad: [0, 1, 0, 0]}
  - {name: wide, op: maxpool, inputs: unfused, kernel: 2, stride: 2, pad: 1, dilation: 2}
  - {name: normed, op: scale, relu: true}
  - {name: marker, op: constant, shape: [3, 5, 4]}
  - {name: joined, op: concat, inputs: [most, marker, mean, normed]}
  - {name: shuffled, op: reshape, view: [3, 9, 20], axes: [1, 0, 2], shape: [27, 4, 5]}
  - {name: smooth, op: silu}
  - {name: shares, op: softmax}
  - {name: out, op: sum, inputs: [shares, smooth]}
