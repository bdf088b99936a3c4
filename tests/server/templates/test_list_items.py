import pytest

from tunery.errors import InvalidArgumentError
from tunery_server.templates import ManifestTemplate

TRAIN = ["python", "train.py"]


def refusal(study, command):
    with pytest.raises(InvalidArgumentError) as caught:
        study.compile(command).check_items()
    assert caught.value.field == f"run.command[{len(command) - 1}]"
    return caught.value.problem


@pytest.mark.parametrize(
    ("command", "fix"),
    [
        ([*TRAIN, "--tag=a --x={{ x }}"], '"--tag=a", "--x={{ x }}"'),
        ([*TRAIN, "--sizes=1 2 --x {{ x }}"], '"--sizes=1", "2", "--x", "{{ x }}"'),
        ([*TRAIN, "--lr {{ lr * 2 }}"], '"--lr", "{{ lr * 2 }}"'),
        ([*TRAIN, "--verbose", "-a 1 -b {{ x }}"], '"-a", "1", "-b", "{{ x }}"'),
        ([*TRAIN, "lr={{ lr }} +model.n={{ n }}"], '"lr={{ lr }}", "+model.n={{ n }}"'),
        ([*TRAIN, "--multirun", "lr={{ lr }} n=1"], '"lr={{ lr }}", "n=1"'),
        ([*TRAIN, "--dry-run", "--params=a.json --n={{ n }}"], '"--params=a.json", "--n={{ n }}"'),
        ([*TRAIN, "--epochs 3"], '"--epochs", "3"'),
        ([*TRAIN, "--shift=-1 --lr={{ lr }}"], '"--shift=-1", "--lr={{ lr }}"'),
        ([*TRAIN, "--note='a b' \\\n\t--lr={{ lr }}\n"], '"--note=a b", "--lr={{ lr }}"'),
        ([*TRAIN, "--lr", "{{ lr }} --n {{ n }}"], '"{{ lr }}", "--n", "{{ n }}"'),
        ([*TRAIN, "fit --lr={{ lr }}"], '"fit", "--lr={{ lr }}"'),
        (["python", "train.py --lr={{ lr }}"], '"train.py", "--lr={{ lr }}"'),
        (["python train.py --lr={{ lr }}"], '"python", "train.py", "--lr={{ lr }}"'),
        (["sh", "-c", 'exec "$@"', "sh", "train", "--n {{ n }}"], '"--n", "{{ n }}"'),
        ([*TRAIN, "{% if lr > 0.99999 and n == 3 %}--amp --fast{% endif %}"], '"--amp", "--fast"; repeat an `if`'),
        ([*TRAIN, "{% for i in range(2) %}--size={{ i }} {% endfor %}"], '"--size={{ ... }}", "--size={{ ... }}"'),
    ],
)
def test_an_item_of_several_arguments_is_refused_with_the_items_to_write(study, command, fix):
    assert f"write separate items: {fix}" in refusal(study, command)


@pytest.mark.parametrize(
    "command",
    [
        ["sh", "-c", "A=1 B=2 train --lr {{ lr }}"],
        ["conda", "run", "bash", "-lc", "train --lr {{ lr }}"],
        ["sh", "-c", "train $1", "sh", "--n {{ n }}"],
        ["python", "-c", "a=1 if {{ n }} else -b"],
        ["ssh", "-p", "22", "host", "A=1 B=2 train --n {{ n }}"],
        ["env", "-S", "A=1 B=2 train"],
        ["env", "JAVA_TOOL=-Xmx1g -Dn={{ n }}", "train"],
        ["echo", "loss={{ lr }} step=1"],
        ["sbatch", "--wrap", "train --lr={{ lr }}"],
        ["hyperfine", "xz --level={{ n }}"],
        ["python", "my scripts/train.py"],
        [*TRAIN, "--opts=--a --b"],
        [*TRAIN, "--pass=-O2 -g"],
        [*TRAIN, "--extra-args", "--a 1 --b {{ n }}"],
        [*TRAIN, "--job", "python inner.py --lr={{ lr }}"],
        [*TRAIN, "--note=run {{ n }} - try with --fast on"],
        [*TRAIN, "--title", "lr={{ lr }} n={{ n }}"],
        [*TRAIN, "--prompt", "- a list item"],
        [*TRAIN, "--range", "-1 -{{ n }}"],
        [*TRAIN, "--range", "{{ lr }} -{{ n }}"],
        [*TRAIN, "sizes=[{{ n }}, b=2]", "name='a b=c'", '{"lr": {{ lr }}, "a": -1}'],
        [*TRAIN, "--x={{ x }}", "{{ trial.args | join(' ') }}"],
    ],
)
def test_an_item_that_is_one_argument_passes(study, command):
    study.compile(command).check_items()


def test_a_space_in_braces_is_meant(study):
    item = "--a=1{{ ' ' }}--lr={{ lr }}"
    study.compile([*TRAIN, item]).check_items()
    assert study.arguments(item) == ["--a=1 --lr=0.25"]


@pytest.mark.parametrize(
    ("command", "position"),
    [
        (["sh", "-c", "python train.py", "--lr={{ lr }}"], "$0"),
        (["bash", "-c", 'python train.py "$@"', "{{ trial.args }}"], "$0"),
        (["bash", "-lc", "python train.py", "--lr", "{{ lr }}"], "$1"),
    ],
)
def test_a_value_after_a_script_that_never_reads_it_is_refused(study, command, position):
    assert f"the shell's {position}, which the script never reads" in refusal(study, command)


def test_an_objects_containers_get_a_warning(study):
    def warnings(**container):
        return ManifestTemplate({"containers": [container]}, study.space).warnings

    (warning,) = warnings(args=["--a=1 --lr={{ lr }}"])
    assert warning.startswith("in the template's `containers[0].args[0]`: this item is not split")
    assert warnings(args=["python train.py --lr={{ lr }}"]) == []
    assert warnings(command=["sh", "-c"], args=["A=1 B=2 train {{ lr }}"]) == []
