# ResNet-50, with the layers of torchvision's: version 1.5, which has the stride in the 3 × 3 convolution.
input: [3, 224, 224]
inference: true
blocks:
  first:
    - {name: <name>.0_shortcut, op: conv, out: <out>, kernel: 1, stride: <stride>, batchnorm: true}
    - {name: <name>.0_conv1, op: conv, inputs: <input>, out: <width>, kernel: 1, batchnorm: true, relu: true}
    - {name: <name>.0_conv2, op: conv, out: <width>, kernel: 3, stride: <stride>, pad: 1, batchnorm: true, relu: true}
    - {name: <name>.0_conv3, op: conv, out: <out>, kernel: 1, batchnorm: true}
    - {name: <name>.0, op: sum, inputs: [<name>.0_shortcut, <name>.0_conv3], relu: true}
  next:
    - {name: <name>.<i>_conv1, op: conv, out: <width>, kernel: 1, batchnorm: true, relu: true}
    - {name: <name>.<i>_conv2, op: conv, out: <width>, kernel: 3, pad: 1, batchnorm: true, relu: true}
    - {name: <name>.<i>_conv3, op: conv, out: <out>, kernel: 1, batchnorm: true}
    - {name: <name>.<i>, op: sum, inputs: [<input>, <name>.<i>_conv3], relu: true}
layers:
  - {name: conv1, op: conv, out: 64, kernel: 7, stride: 2, pad: 3, batchnorm: true, relu: true}
  - {name: pool1, op: maxpool, kernel: 3, stride: 2, pad: 1}
  - {block: first, name: layer1, width: 64, out: 256, stride: 1}
  - {block: next, name: layer1, width: 64, out: 256, repeat: 2}
  - {block: first, name: layer2, width: 128, out: 512, stride: 2}
  - {block: next, name: layer2, width: 128, out: 512, repeat: 3}
  - {block: first, name: layer3, width: 256, out: 1024, stride: 2}
  - {block: next, name: layer3, width: 256, out: 1024, repeat: 5}
  - {block: first, name: layer4, width: 512, out: 2048, stride: 2}
  - {block: next, name: layer4, width: 512, out: 2048, repeat: 2}
  - {name: pool, op: avgpool, kernel: 7}
  - {name: fc, op: fc, out: 1000}
