"""Stand-ins for a machine's GPUs: an nvidia-smi that prints what the real one does, and the kernel's KFD topology."""

import os
import shlex

from tunery_workers import gpus
from tunery_workers.gpus import amd, nvidia

NO_DRIVER = (
    "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver. Make sure that the latest NVIDIA "
    "driver is installed and running."
)
A100, T4 = "NVIDIA A100-SXM4-40GB", "Tesla T4"
MI250, RYZEN = 90010, 100306


def uuid(index, kind="GPU"):
    return f"{kind}-{str(index) * 8}-4464-96c8-a712-aaeb0acf1170"


class Hardware:
    """It starts with no GPU, whatever the machine has. Its `bin` is first on the PATH."""

    def __init__(self, folder, monkeypatch):
        self.bin, self._folder = folder / "bin", folder
        for name in ("bin", "nodes", "dri", "pci"):
            (folder / name).mkdir(parents=True)
        monkeypatch.setenv("PATH", f"{self.bin}:{os.environ['PATH']}")
        monkeypatch.setattr(amd, "NODES", str(folder / "nodes"))
        monkeypatch.setattr(amd, "DEVICES", str(folder / "dri"))
        monkeypatch.setattr(nvidia, "BUS", str(folder / "pci"))
        for name in gpus.VARIABLES:
            monkeypatch.delenv(name, raising=False)
        self.nvidia_smi("echo No devices found.")

    @property
    def calls(self):
        return len((self._folder / "calls").read_text())

    def nvidia_smi(self, script):
        (self._folder / "calls").touch()
        (new := self._folder / "new").write_text(f"#!/bin/sh\nprintf . >>{self._folder}/calls\n{script}\n")
        new.chmod(0o755)
        new.replace(self.bin / "nvidia-smi")

    def nvidia(self, *models, slices=None):
        """`slices` has the numbers of each card that is in MIG mode."""
        slices, listing, modes = slices or {}, [], []
        for index, model in enumerate(models):
            listing.append(f"GPU {index}: {model} (UUID: {uuid(index)})")
            for device, number in enumerate(slices.get(index, ())):
                listing.append(f"  MIG 3g.20gb     Device  {device}: (UUID: {uuid(number, 'MIG')})")
            modes.append(f"{uuid(index)}, {'Enabled' if index in slices else '[N/A]' if model == T4 else 'Disabled'}")
        listing = listing or ["No devices found."]
        (self._folder / "pci/0000:01:00.0").mkdir(exist_ok=True)
        (self._folder / "pci/0000:01:00.0/vendor").write_text("0x10de\n")
        self.nvidia_smi(
            f"case $1 in -L) printf '%s\\n' {shlex.join(listing)} ;;\n"
            f"--query-gpu=uuid,mig.mode.current) printf '%s\\n' {shlex.join(modes)} ;; *) exit 2 ;; esac"
        )

    def break_driver(self):
        self.nvidia_smi(f"echo {shlex.quote(NO_DRIVER)}; echo; exit 9")

    def amd(self, *versions, withheld=()):
        """Node 0 is the processor. A container sees every node, but has no device for a card that is `withheld`."""
        for node, version in enumerate([0, *versions]):
            minor = node and 127 + node
            (self._folder / f"nodes/{node}").mkdir()
            (self._folder / f"nodes/{node}/properties").write_text(
                f"cpu_cores_count {0 if node else 64}\nsimd_count {node and 440}\ngfx_target_version {version}\n"
                f"vendor_id {node and 4098}\ndrm_render_minor {minor}\n"
                + f"unique_id {0x0F80F88EF3163100 + node - 1}\n"
                * bool(node)
            )
            if node and node - 1 not in withheld:
                (self._folder / f"dri/renderD{minor}").touch()
