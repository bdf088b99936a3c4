optimizer:
  lr: 0.01
  momentum: 0.0
epochs: 10
