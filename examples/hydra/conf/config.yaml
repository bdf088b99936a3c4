defaults:
  - optimizer: plain
  - _self_
epochs: 20
