# Ragged shapes and very large filters, from a published convolution log. The log gives no pad, stride
# or dilation: these are the smallest settings that yield its output sizes.
operators:
  - {op: conv, n: 8, c: 8, h: 8, w: 8, k: 8, r: 3, s: 3}
  - {op: conv, n: 1, c: 1, h: 8, w: 8, k: 1, r: 4, s: 4}
  - {op: conv, n: 3, c: 3, h: 256, w: 256, k: 3, r: 128, s: 128}
  - {op: conv, n: 3, c: 3, h: 256, w: 256, k: 3, r: 128, s: 128, pad: 2}
  - {op: conv, n: 3, c: 3, h: 256, w: 256, k: 3, r: 128, s: 128, pad: 1, dilation: 2}
  - {op: conv, n: 128, c: 128, h: 8, w: 8, k: 64, r: 8, s: 8}
  - {op: conv, n: 128, c: 128, h: 8, w: 8, k: 64, r: 8, s: 8, pad: 2}
  - {op: conv, n: 128, c: 128, h: 8, w: 8, k: 64, r: 8, s: 8, pad: 5, stride: 2}
  - {op: conv, n: 7, c: 4, h: 64, w: 64, k: 4, r: 16, s: 16}
  - {op: conv, n: 4, c: 9, h: 64, w: 64, k: 4, r: 16, s: 16}
  - {op: conv, n: 4, c: 2, h: 123, w: 69, k: 4, r: 16, s: 16}
  - {op: conv, n: 4, c: 2, h: 64, w: 64, k: 9, r: 16, s: 16}
  - {op: conv, n: 4, c: 2, h: 64, w: 64, k: 7, r: 19, s: 37}
  - {op: conv, n: 3, c: 7, h: 63, w: 121, k: 7, r: 19, s: 28, pad: 4, stride: 3, dilation: 2}
  - {op: conv, n: 7, c: 9, h: 67, w: 119, k: 11, r: 19, s: 28, pad: 3, stride: 5, dilation: 2}
  - {op: conv, n: 4, c: 3, h: 129, w: 199, k: 13, r: 21, s: 39, pad: 8, stride: 3, dilation: 5}
  - {op: conv, n: 4, c: 3, h: 111, w: 51, k: 17, r: 24, s: 19, pad: 10, stride: 3}
  - {op: conv, n: 4, c: 3, h: 135, w: 63, k: 12, r: 32, s: 37, pad: 7, stride: 5, dilation: 2}
