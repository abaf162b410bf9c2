# ResNet-18, with the layers of torchvision's.
input: [3, 224, 224]
inference: true
blocks:
  same:
    - {name: <name>_conv1, op: conv, out: <width>, kernel: 3, pad: 1, batchnorm: true, relu: true}
    - {name: <name>_conv2, op: conv, out: <width>, kernel: 3, pad: 1, batchnorm: true}
    - {name: <name>, op: sum, inputs: [<input>, <name>_conv2], relu: true}
  down:
    - {name: <name>_shortcut, op: conv, out: <width>, kernel: 1, stride: 2, batchnorm: true}
    - {name: <name>_conv1, op: conv, inputs: <input>, out: <width>, kernel: 3, stride: 2, pad: 1, batchnorm: true, relu: true}
    - {name: <name>_conv2, op: conv, out: <width>, kernel: 3, pad: 1, batchnorm: true}
    - {name: <name>, op: sum, inputs: [<name>_shortcut, <name>_conv2], relu: true}
layers:
  - {name: conv1, op: conv, out: 64, kernel: 7, stride: 2, pad: 3, batchnorm: true, relu: true}
  - {name: pool1, op: maxpool, kernel: 3, stride: 2, pad: 1}
  - {block: same, name: layer1.0, width: 64}
  - {block: same, name: layer1.1, width: 64}
  - {block: down, name: layer2.0, width: 128}
  - {block: same, name: layer2.1, width: 128}
  - {block: down, name: layer3.0, width: 256}
  - {block: same, name: layer3.1, width: 256}
  - {block: down, name: layer4.0, width: 512}
  - {block: same, name: layer4.1, width: 512}
  - {name: pool, op: avgpool, kernel: 7}
  - {name: fc, op: fc, out: 1000}
