name: trainer
objective: {metric: eval_loss, goal: minimize}
parameters:
  learning_rate: {type: float, min: 1e-6, max: 1e-2, scale: log}
  weight_decay: {type: float, min: 0, max: 0.1}
early_stopping: {name: median, settings: {min_trials: 2, min_reports: 2}}
budget: {max_trials: 8}
run:
  command:
    - python
    - train.py
    - "{{ trial.args }}"
    - --output_dir={{ trial.output_dir }}
    - --num_train_epochs=8
    - --per_device_train_batch_size=32
    - --eval_strategy=epoch
    - --save_strategy=no
    - --report_to=none
  keep_outputs: 3
