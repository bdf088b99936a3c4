import pytest

from tests import rig
from tests.gpus import A100, MI250, RYZEN, T4, Hardware, uuid
from tunery_workers import PendingError, SettingsError, WorkerError
from tunery_workers.gpus import amd
from tunery_workers.local.gpus import LocalGpus

CUDA, ORDER, ROCR, HIP = "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"


@pytest.fixture
def hardware(tmp_path, monkeypatch):
    monkeypatch.setattr("tunery_workers.gpus.WAIT_SECONDS", 60)
    monkeypatch.setattr("tunery_workers.gpus.discovery.SHORTEST_PAUSE", 0.01)
    return Hardware(tmp_path, monkeypatch)


@pytest.fixture
def find(monkeypatch):
    def run(listed=None, environment=None):
        for name, value in (environment or {}).items():
            monkeypatch.setenv(name, value)
        (found := LocalGpus(listed, lambda: None)).verify()
        return found

    return run


@pytest.mark.parametrize(
    ("listed", "mask", "usable"),
    [
        (None, None, ("0", "1", "2")),
        (None, "", ()),
        (None, "-1", ()),
        (None, "NoDevFiles", ()),
        (None, "1, GPU-22,-1,0", ("1", "GPU-22")),
        (None, "1,7,0", ("1",)),
        (None, "1,GPU-11", ("1",)),
        ((uuid(2), "2"), None, ("2",)),
        (("1",), f"{uuid(1)},{uuid(2)}", (uuid(1),)),
        ((uuid(2),), "1,2", ("2",)),
        ((), None, ()),
    ],
)
def test_under_a_mask_a_card_goes_by_the_masks_name_for_it(hardware, find, listed, mask, usable):
    hardware.nvidia(A100, A100, A100)
    assert find(listed, {} if mask is None else {CUDA: mask}).gpus == usable


@pytest.mark.parametrize(
    ("listed", "mask", "problem"),
    [
        (("0", "1"), "1", "lists 0, which CUDA_VISIBLE_DEVICES=1 hides"),
        (("0",), uuid(1), "lists 0, which CUDA_VISIBLE_DEVICES=GPU-1.* hides"),
        (("5",), "0", "lists 5, which `nvidia-smi -L` does not show"),
    ],
)
def test_a_listed_card_that_cannot_be_had_is_named(hardware, find, listed, mask, problem):
    hardware.nvidia(A100, A100)
    with pytest.raises(SettingsError, match=problem):
        find(listed, {CUDA: mask})


def test_indexes_keep_the_order_in_which_they_were_meant(hardware, find):
    """To CUDA the A100 is card 0, and to nvidia-smi card 1."""
    hardware.nvidia(T4, A100)
    assert find().variables(["1"]) == {CUDA: "1", ORDER: "PCI_BUS_ID"}
    assert find(None, {CUDA: "0"}).variables(["0"]) == {CUDA: "0", ORDER: "FASTEST_FIRST"}
    with pytest.raises(SettingsError, match="set CUDA_DEVICE_ORDER=PCI_BUS_ID"):
        find((uuid(0),))
    assert find((uuid(0),), {ORDER: "PCI_BUS_ID"}).variables(["0"]) == {CUDA: "0", ORDER: "PCI_BUS_ID"}


@pytest.mark.parametrize(
    ("listed", "mask", "usable"),
    [
        (None, None, (uuid(1), uuid(7, "MIG"), uuid(8, "MIG"))),
        (("0",), None, (uuid(7, "MIG"), uuid(8, "MIG"))),
        ((uuid(8, "MIG"),), uuid(0), (uuid(8, "MIG"),)),
        (None, uuid(8, "MIG"), (uuid(8, "MIG"),)),
        (("0",), uuid(8, "MIG"), (uuid(8, "MIG"),)),
        (None, "0,2", (uuid(7, "MIG"), uuid(8, "MIG"))),
    ],
)
def test_each_mig_slice_is_a_gpu_and_its_card_is_none(hardware, find, listed, mask, usable):
    hardware.nvidia(A100, A100, A100, slices={0: [7, 8], 2: []})
    assert find(listed, {} if mask is None else {CUDA: mask}).gpus == usable


def test_a_failed_nvidia_smi_is_tried_again(hardware, find):
    hardware.break_driver()
    found = find()
    assert found.gpus is None
    assert "not known yet: nvidia-smi exited with code 9 (NVIDIA-SMI has failed" in found.problem
    with pytest.raises(PendingError, match="not known yet"):
        found.variables(["0"])
    hardware.nvidia(T4)
    assert rig.until(lambda: found.refresh() or found.gpus) == ("0",)
    assert found.problem == ""


def test_an_answer_that_cannot_be_read_does_not_mean_no_gpu(hardware, find):
    assert find().gpus == ()
    hardware.nvidia_smi("echo Insufficient Permissions")
    assert "not known yet: nvidia-smi listed no GPU (Insufficient Permissions)" in find().problem


def test_a_list_serves_where_one_card_has_died(hardware, find):
    dead = "Unable to determine the device handle for gpu 0000:C1:00.0: Unknown Error"
    hardware.nvidia_smi(f"echo 'GPU 0: {T4} (UUID: {uuid(0)})'; echo {dead}; exit 255")
    assert dead in find().problem
    assert find(("0",)).gpus == ("0",)
    assert find(("0",), {CUDA: uuid(1)}).gpus is None


def test_an_nvidia_smi_that_hangs_is_told_and_has_none_beside_it(hardware, find, monkeypatch, tmp_path):
    for module in ("gpus", "gpus.discovery"):
        monkeypatch.setattr(f"tunery_workers.{module}.WAIT_SECONDS", 0.01)
    hardware.nvidia_smi(f"until [ -e {tmp_path}/gate ]; do sleep 0.02; done; exit 9")
    found = find()
    rig.until(lambda: hardware.calls and "nvidia-smi has not answered" in found.problem)
    found.verify()
    found.refresh()
    assert hardware.calls == 1
    hardware.nvidia(T4)
    rig.open_gate(tmp_path)
    rig.until(lambda: found.refresh() or found.gpus)


def test_an_nvidia_smi_that_hangs_is_killed(hardware, find, monkeypatch):
    monkeypatch.setattr("tunery_workers.gpus.discovery.QUERY_SECONDS", 0.1)
    hardware.nvidia_smi("sleep 600")
    assert "nvidia-smi does not answer" in find().problem


def test_a_gpu_from_before_a_restart_is_not_given_outside_the_new_mask(hardware, find):
    hardware.nvidia(T4, T4)
    with pytest.raises(WorkerError, match="GPU 0 is no longer"):
        find(None, {CUDA: "1"}).variables(["0"])


@pytest.mark.parametrize(
    ("listed", "masks", "usable"),
    [
        (None, {}, ("0", "1", "2", "3")),
        (None, {ROCR: "3,1"}, ("3", "1")),
        (None, {ROCR: "3,1", HIP: "1"}, ("1",)),
        (None, {ROCR: "2,3", CUDA: "0,1"}, ("2", "3")),
        (None, {HIP: "2", CUDA: "0"}, ("2",)),
        (None, {ROCR: "GPU-0F80F88EF3163102,9,0"}, ("2",)),
        (None, {ROCR: ""}, ()),
        (None, {HIP: "-1"}, ()),
        (("GPU-0f80f88ef3163103", "1"), {ROCR: "1,2,3"}, ("3", "1")),
    ],
)
def test_amd_cards_stay_within_each_mask(hardware, find, listed, masks, usable):
    hardware.amd(MI250, MI250, MI250, MI250)
    assert find(listed, masks).gpus == usable


def test_an_amd_trial_gets_masks_that_agree(hardware, find):
    hardware.amd(MI250, MI250, MI250, MI250)
    variables = find(None, {HIP: "3,2"}).variables(["3", "2"])
    assert variables == {ROCR: "3,2", HIP: "0,1", CUDA: "0,1", "GPU_DEVICE_ORDINAL": "0,1"}
    with pytest.raises(SettingsError, match="lists 0, which HIP_VISIBLE_DEVICES=3,2 hides"):
        find(("0",))


def test_amd_cards_are_numbered_as_rocm_does_and_built_in_graphics_must_be_listed(hardware, find):
    hardware.amd(*[MI250] * 8, RYZEN, MI250, MI250, withheld=range(7))
    assert find().gpus == ("0", "2", "3")
    assert find(("1",)).variables(["1"])[ROCR] == "1"


def test_a_closed_amd_card_is_explained():
    assert "group `render`" in amd.failure(amd.parse("kfd permitted=0 simd_count=440 drm_render_minor=128"))


def test_nvidia_cards_go_before_amd_cards_even_while_their_driver_is_broken(hardware, find):
    hardware.amd(MI250, MI250)
    hardware.break_driver()
    assert find().gpus == ("0", "1")
    hardware.nvidia(T4)
    assert find().variables(["0"]) == {CUDA: "0", ORDER: "PCI_BUS_ID"}
    hardware.break_driver()
    assert find().gpus is None
