"""An ordinary `Trainer` script, which knows nothing of tunery. A tiny BERT learns whether a row holds the token 7."""

import torch
from transformers import (
    BertConfig,
    BertForSequenceClassification,
    HfArgumentParser,
    Trainer,
    TrainingArguments,
    set_seed,
)


def rows(count):
    tokens = torch.randint(1, 20, (count, 12))
    return [{"input_ids": row, "labels": int(7 in row)} for row in tokens]


def accuracy(prediction):
    return {"accuracy": (prediction.predictions.argmax(-1) == prediction.label_ids).mean()}


(arguments,) = HfArgumentParser(TrainingArguments).parse_args_into_dataclasses()
set_seed(arguments.seed)
config = BertConfig(vocab_size=20, hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=64)
model = BertForSequenceClassification(config)
trainer = Trainer(model, arguments, train_dataset=rows(2000), eval_dataset=rows(500), compute_metrics=accuracy)
trainer.train()
trainer.save_model()
