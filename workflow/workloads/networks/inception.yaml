# Inception (GoogLeNet), with the layers of Caffe2's convnet benchmark.
input: [3, 224, 224]
blocks:
  inception:
    - {name: <name>_conv1, op: conv, inputs: <input>, out: <c1>, kernel: 1, relu: true}
    - {name: <name>_conv3_reduce, op: conv, inputs: <input>, out: <r3>, kernel: 1, relu: true}
    - {name: <name>_conv3, op: conv, out: <c3>, kernel: 3, pad: 1, relu: true}
    - {name: <name>_conv5_reduce, op: conv, inputs: <input>, out: <r5>, kernel: 1, relu: true}
    - {name: <name>_conv5, op: conv, out: <c5>, kernel: 5, pad: 2, relu: true}
    - {name: <name>_pool, op: maxpool, inputs: <input>, kernel: 3, stride: 1, pad: 1}
    - {name: <name>_pool_proj, op: conv, out: <proj>, kernel: 1, relu: true}
    - {name: <name>, op: concat, inputs: [<name>_conv1, <name>_conv3, <name>_conv5, <name>_pool_proj]}
layers:
  - {name: conv1, op: conv, out: 64, kernel: 7, stride: 2, pad: 3, relu: true}
  - {name: pool1, op: maxpool, kernel: 3, stride: 2, pad: 1}
  - {name: conv2a, op: conv, out: 64, kernel: 1, relu: true}
  - {name: conv2, op: conv, out: 192, kernel: 3, pad: 1, relu: true}
  - {name: pool2, op: maxpool, kernel: 3, stride: 2, pad: 1}
  - {block: inception, name: inc3, c1: 64, r3: 96, c3: 128, r5: 16, c5: 32, proj: 32}
  - {block: inception, name: inc4, c1: 128, r3: 128, c3: 192, r5: 32, c5: 96, proj: 64}
  - {name: pool5, op: maxpool, kernel: 3, stride: 2, pad: 1}
  - {block: inception, name: inc5, c1: 192, r3: 96, c3: 208, r5: 16, c5: 48, proj: 64}
  - {block: inception, name: inc6, c1: 160, r3: 112, c3: 224, r5: 24, c5: 64, proj: 64}
  - {block: inception, name: inc7, c1: 128, r3: 128, c3: 256, r5: 24, c5: 64, proj: 64}
  - {block: inception, name: inc8, c1: 112, r3: 144, c3: 288, r5: 32, c5: 64, proj: 64}
  - {block: inception, name: inc9, c1: 256, r3: 160, c3: 320, r5: 32, c5: 128, proj: 128}
  - {name: pool9, op: maxpool, kernel: 3, stride: 2, pad: 1}
  - {block: inception, name: inc10, c1: 256, r3: 160, c3: 320, r5: 32, c5: 128, proj: 128}
  - {block: inception, name: inc11, c1: 384, r3: 192, c3: 384, r5: 48, c5: 128, proj: 128}
  - {name: pool11, op: avgpool, kernel: 7, stride: 1}
  - {name: fc, op: fc, out: 1000}
