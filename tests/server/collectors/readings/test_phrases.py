import re

import pytest

from tests.logs import curve, read, result, values

FOUND = [
    ("step 300: train loss 2.17, val loss 2.41", "val loss", 2.41),
    ("iter 10: loss 3.25, time 21.5ms, mfu 9.1%", "loss", 3.25),
    ("epoch 001 | valid on 'valid' subset | loss 7.5 | nll_loss 6.9 | ppl 120 | wps 900", "ppl", 120),
    ("| end of epoch   1 | time: 30.1s | valid loss  5.54 | valid ppl   254.7", "valid loss", 5.54),
    (" * Acc@1 76.130 Acc@5 92.862", "Acc@1", 76.13),
    ("DEV : loss 0.11 - f-score 0.87 - acc 0.8", "DEV f-score", 0.87),
    ("val Loss: 0.21 Acc: 0.93", "val Acc", 0.93),
    ("wandb:   val_loss 0.25", "val_loss", 0.25),
    ("accuracy\t0.93", "accuracy", 0.93),
    ("train loss 0.89 BPC, val loss 2.45 BPC", "val loss", 2.45),
    ("errors 12", "errors", 12),
    ("dice_loss - 0.35, iou_score - 0.56", "iou_score", 0.56),
    ("reward -12.5", "reward", -12.5),
    ("accuracy => 0.93", "accuracy", 0.93),
    ("accuracy ....... 0.93", "accuracy", 0.93),
    ("    accuracy                           0.95       360", "accuracy", 0.95),
    ("Accuracy of the net on the 2000 test images: 77.5 %", "Accuracy", 77.5),
    ("Accuracy of the network on the 10000 test images: 54 %", "Accuracy", 54),
    ("Accuracy on CIFAR-10: 0.8", "Accuracy", 0.8),
    ("Accuracy (test): 0.8", "Accuracy", 0.8),
    ("RMSE (log) = 0.12", "RMSE", 0.12),
    ("The final accuracy is 0.93.", "accuracy", 0.93),
    ("The model reached an accuracy of 93.1% on the test set.", "accuracy", 93.1),
    ("Done, with 93.1% accuracy", "accuracy", 93.1),
    ("The F1 score on the dev set was 0.71", "F1", 0.71),
    ("validation loss at iteration 8 | lm loss value: 3.250000E+00 |", "validation loss", 3.25),
    ("Test accuracy:\n0.93", "Test accuracy", 0.93),
]
PROSE = [
    "Computing accuracy 3 times",
    "accuracy 2 of 5 is being worked out",
    "We will stop when accuracy 0.99 is reached",
    "target accuracy 0.95",
    "Aiming for an accuracy of 95%",
    "The paper reports 93.1% accuracy",
    "accuracy threshold: 0.5",
    "accuracy weight 0.5",
    "Evaluating accuracy on 500 samples",
    "Evaluating accuracy on test images: 10000",
    "accuracy did not improve for 3 epochs",
    "accuracy improved from 0.5 to 0.6",
    "accuracy is 0.3 lower than before",
    "Checking accuracy at epoch: 3",
    "accuracy at iteration 8 | lr: 0.1",
    "Top accuracy 5 models were kept",
    "Loading accuracy 1.0 checkpoint",
    "see accuracy 2024-01-05 report",
    "Time for accuracy on test: 3.2s",
    "val_accuracy 0.3",
    "ValueError: accuracy 0.3",
    "Computing accuracy on test set: 100%|\u2588\u2588| 5/5 [00:01<00:00, 5.0it/s]",
]


@pytest.mark.parametrize(("log", "metric", "value"), FOUND)
def test_a_wanted_metric_is_found_where_people_print_it(log, metric, value):
    assert result(log, metric) == value


@pytest.mark.parametrize("line", PROSE)
def test_prose_that_has_the_word_and_a_number_does_not_count(line):
    assert values(f"accuracy=0.7\n{line}\n", "accuracy") == [0.7]
    assert "never printed" in result(line, "accuracy")


def test_only_wanted_metrics_are_read_after_a_space():
    assert read("acc 0.5, loss 2.5, ms 3.5", constraints={"metric": "ms", "max": 5}).metrics == {"acc": 0.5, "ms": 3.5}


def test_a_name_that_a_line_qualifies_twice_is_neither():
    assert "never printed" in result("train loss 2.17, val loss 2.41", "loss")


WHOLE = "Accuracy of the network on the 10000 test images: 54 %\n"
CLASSES = [
    "Accuracy of plane : 57 %\nAccuracy of   car : 73 %\n",
    "Accuracy for class: cat is 37.9 %\nAccuracy for class: dog is 41.2 %\n",
]


@pytest.mark.parametrize("classes", CLASSES)
def test_a_breakdown_by_class_is_not_the_result(classes):
    assert result(WHOLE + classes, "Accuracy") == result(classes + WHOLE, "Accuracy", use="best") == 54
    assert "it is printed in several senses" in result(classes, "Accuracy")


def test_a_lone_later_value_about_something_else_is_not_passed_over():
    assert "`Accuracy on CIFAR-10: 80%`" in result("Accuracy=97.1\nAccuracy on CIFAR-10: 80%", "Accuracy")


def test_a_sentence_about_the_training_set_gives_way():
    lines = ["Accuracy on the training set: 0.99\n", "Accuracy on the test set: 0.8\n"]
    assert values("".join(lines), "Accuracy") == values("".join(reversed(lines)), "Accuracy") == [0.8]


@pytest.mark.parametrize("recap", ["best acc: 0.9", "Max acc 0.9", "Best epoch: 1, acc: 0.9", "baseline acc=0.9"])
def test_a_recap_counts_only_where_there_is_nothing_else(recap):
    assert curve(f"epoch 1 acc=0.9\n{recap}\nepoch 2 acc=0.7\n{recap}\n") == [(1, 0.9), (2, 0.7)]
    assert result(recap) == 0.9


@pytest.mark.parametrize(
    ("line", "metric", "value"),
    [
        ("acc came to roughly 0.93 (12 runs)", "acc", 0.93),
        ("[3] 0.93 <- val acc", "val acc", 0.93),
        ("top-1 for run 3, all told, 71.5", "top-1", 71.5),
    ],
)
def test_never_printed_quotes_the_nearest_line_and_a_pattern_that_reads_it(line, metric, value):
    log = f"loading\n{line}\nwrote {metric}\n"
    problem = result(log, metric)
    assert f"the nearest line is `{line}`" in problem
    pattern = re.search(r"patterns: \['(.*)'\]", problem)[1]
    assert result(log.replace(str(value), "0.25"), metric, metrics={"patterns": [pattern]}) == 0.25


def test_never_printed_notices_another_spelling():
    assert "`Val Acc 0.9`; spell the metric as it is printed" in result("Val Acc 0.9", "val_acc")


@pytest.mark.parametrize(
    "line",
    [
        "Computing acc on test set, elapsed time: 3.21s",
        "Evaluated acc on 10000 test images in: 3.2s",
        "Computing acc 10/10",
        "acc (std): 0.01",
        "acc (top-5): 0.99",
        "acc 95% CI: [0.88, 0.93]",
        "A gain in acc of 0.03.",
        "Random guessing gives an acc of 0.10",
        "top-5 acc 0.99",
        "Train acc 0.99",
        "Class 1 acc: 0.83",
        "Per-class acc:\n0.5",
        "Standard deviation of acc: 0.02",
        "Monitoring acc with factor=0.5",
        "Plateau of acc at epoch 1, new lr: 0.0001",
    ],
)
def test_a_later_line_about_something_else_leaves_the_result(line):
    assert values(f"acc: 0.7\n{line}\n") == [0.7]


@pytest.mark.parametrize(
    "form",
    [
        "time: 1.1 min acc: %s",
        "New best! acc: %s",
        "[best] acc=%s",
        "pool=max acc=%s",
        "initial lr=0.1 acc=%s",
        "new best acc %s",
        "acc %s <- new best!",
        "acc %s -> saved",
        "no improvement acc %s",
        "acc\u00a0%s",
        "acc is now %s",
    ],
)
def test_remarks_around_a_result_do_not_hide_it(form):
    assert values(f"Epoch 1 acc 0.5\nEpoch 2 {form % 0.8}\n") == [0.5, 0.8]


@pytest.mark.parametrize("line", ["acc for alpha=0.5 is 3.21", "acc with lr=0.01, batch=32: 3.21"])
def test_a_setting_in_a_sentence_is_not_its_value(line):
    assert result(line) == 3.21


@pytest.mark.parametrize("form", ["acc in episode {}: {}.0", "acc after {} updates: {}.0", "Game {} ended with acc {}"])
def test_sentences_that_differ_in_a_count_make_a_curve(form):
    assert values(f"{form.format(1, 20)}\n{form.format(2, 50)}") == [20, 50]


@pytest.mark.parametrize("training", ["Train acc: %s", "[train] acc=%s", "Training set acc: %s"])
@pytest.mark.parametrize("held_out", ["Test acc: %s", "val acc %s"])
def test_the_trainings_value_does_not_replace_a_held_out_one(training, held_out):
    epochs = "".join(f"Epoch {n}\n{held_out % (n / 10)}\n{training % 0.99}\n" for n in (1, 2, 3))
    assert curve(epochs) == [(1, 0.1), (2, 0.2), (3, 0.3)]
    assert values(f"{held_out % 0.8}\n{training % 0.99}\n") == [0.8]
    assert values(f"{training % 0.5}\n{training % 0.99}\n{held_out % 0.8}\n") == [0.5, 0.99, 0.8]
    assert values(f"{held_out % 0.1}\nAfter training acc: 0.9\n") == [0.1, 0.9]
