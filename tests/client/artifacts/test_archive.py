import gzip
import hashlib
import io
import os
import random
import tarfile

import pytest

from tunery import host
from tunery.artifacts import archive as directory
from tunery.artifacts.archive import check_archive, identity, pack, unpack
from tunery.errors import InvalidArgumentError

LIMIT = 10**6


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("TUNERY_HOME", str(tmp_path / "home"))
    return write(tmp_path / "project", {"train.py": "print(1)"})


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def packed(folder):
    out = io.BytesIO()
    assert pack(folder, out, LIMIT) == hashlib.sha256(out.getvalue()).hexdigest()
    return out.getvalue()


def names(folder):
    with tarfile.open(fileobj=io.BytesIO(packed(folder))) as archive:
        return {member.name for member in archive if not member.isdir() and not member.name.endswith("ignore")}


def archive_of(*entries, **headers):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w:gz") as archive:
        for name, kind, content in entries:
            member = tarfile.TarInfo(name)
            member.type, member.pax_headers = kind, headers
            if kind == FILE:
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
            else:
                member.linkname = content
                archive.addfile(member)
    return out.getvalue()


def test_identity_is_the_folders_however_it_is_reached(project, tmp_path):
    (tmp_path / "link").symlink_to(project)
    status = project.stat()
    assert identity(tmp_path / "link") == f"{host.kernel_id()}:{status.st_dev}:{status.st_ino}"
    assert identity(project / "train.py") == identity(project / "gone") == identity("a\0") == ""


def test_the_archive_depends_on_content_alone(project, tmp_path):
    files = {"a/b": "1", "a.c": "2", "é": "3"}
    one, other = write(tmp_path / "one", files), write(tmp_path / "other", dict(reversed(files.items())))
    os.utime(other / "a/b", (1, 1))
    (other / "a.c").chmod(0o664)
    assert packed(one) == packed(other)
    assert packed(one)[4:8] == bytes(4), "the gzip header holds a time"
    (other / "a.c").chmod(0o700)
    assert packed(one) != packed(other)
    write(one, {"a/b": "2"})
    assert packed(one) != packed(write(tmp_path / "third", files))


def test_a_folder_comes_back_whole(project, tmp_path):
    long = "données/" + "x" * 200
    write(project, {long: b"\0\xff", "run.sh": "true"})
    (project / "run.sh").chmod(0o755)
    (project / "empty").mkdir()
    (project / "données/up").symlink_to("../train.py")
    (project / "absolute").symlink_to(project / "données")
    target = tmp_path / "cache/x"
    file = io.BytesIO(packed(project))
    check_archive(file, LIMIT)
    unpack(file, target, LIMIT)
    assert (target / long).read_bytes() == b"\0\xff"
    assert os.access(target / "run.sh", os.X_OK)
    assert (target / "run.sh").stat().st_mtime > 10**9
    assert (target / "empty").is_dir()
    assert (target / "absolute/up").resolve() == target.resolve() / "train.py"
    assert packed(target) == file.getvalue()
    assert os.listdir(target.parent) == ["x"]


def test_leaves_out_what_no_trial_needs(project, tmp_path):
    write(project, {".git/HEAD": "", "a/__pycache__/b.pyc": "", "env/pyvenv.cfg": "", "env/lib/a.py": ""})
    (project / ".venv").symlink_to(write(tmp_path / "shared-env", {"pyvenv.cfg": ""}))
    (project / "dangling").symlink_to(tmp_path / "gone")
    (project / "loop").symlink_to("loop")
    os.mkfifo(project / "pipe")
    assert names(project) == {"train.py"}


def test_home_never_travels(project, tmp_path, monkeypatch):
    write(project, {"state/token": "secret", ".tuneryignore": "!state\n!token"})
    (tmp_path / "home").symlink_to(project / "state")
    (project / "token").symlink_to("state/token")
    (project / "again").symlink_to(tmp_path / "home")
    assert names(project) == {"train.py"}
    with pytest.raises(InvalidArgumentError, match="is TUNERY_HOME"):
        packed(project / "state")


@pytest.mark.parametrize(
    ("ignore_files", "left_out"),
    [
        ({".gitignore": "*.log"}, "a.log src/b.log"),
        (
            {".gitignore": "*.log", "src/.gitignore": "*", ".tuneryignore": "data/\n!c.py"},
            "a.log src/b.log data/big data/keep",
        ),
        ({".gitignore": "*.log\ndata", ".tuneryignore": "!/a.log\n!data/keep"}, "src/b.log data/big"),
        ({".gitignore": "*.log\ndata", ".tuneryignore": "!data/"}, "a.log src/b.log"),
        ({".gitignore": "*.log\ndata", ".tuneryignore": "!*\nbig"}, "data/big"),
        ({".gitignore": "*.log", "src/.tuneryignore": "c.py"}, "a.log src/b.log src/c.py"),
        ({".tuneryignore": "\ufeff/a.log\r\n# why\r\n\r\n!\r\ndata/\r\n"}, "a.log data/big data/keep"),
        ({".tuneryignore": "data/*\n!data/keep"}, "data/big"),
        ({".tuneryignore": "data/**\n!data/keep"}, "data/big"),
        ({".tuneryignore": "data/\n!data/keep"}, "data/big data/keep"),
        ({".tuneryignore": "*\n!*/\n!*.py"}, "a.log data/big data/keep src/b.log"),
        ({".tuneryignore": "/*\n!src/\n!train.py"}, "a.log data/big data/keep"),
        ({".gitignore": "*.log", "src/.gitignore": "!b.log\n/c.py"}, "a.log src/c.py"),
    ],
)
def test_ignore_files_work_as_gits_do(project, ignore_files, left_out):
    files = dict.fromkeys(["train.py", "a.log", "data/big", "data/keep", "src/b.log", "src/c.py"], "")
    assert files.keys() - names(write(project, files | ignore_files)) == set(left_out.split())


def test_an_ignore_file_that_is_not_utf8_is_refused(project):
    with pytest.raises(InvalidArgumentError, match=r"\.tuneryignore is not UTF-8"):
        packed(write(project, {".tuneryignore": "data".encode("utf-16")}))


def test_a_link_that_leads_outside_is_refused_until_it_is_ignored(project, tmp_path):
    (project / "data").symlink_to(write(tmp_path / "datasets", {"a": ""}))
    with pytest.raises(InvalidArgumentError, match=r"link data leads outside.*\.tuneryignore"):
        packed(project)
    assert names(write(project, {".tuneryignore": "data/"})) == {"train.py"}


def test_a_folder_past_the_limit_is_refused_before_anything_is_written(project):
    write(project, {"data/a": bytes(2048), "data/b": bytes(1024), "model.pt": bytes(2048)})
    out = io.BytesIO()
    message = r"^run\.directory: .*largest entries are data/ \(3 KiB\), model.pt \(2 KiB\).*\.tuneryignore"
    with pytest.raises(InvalidArgumentError, match=message):
        pack(project, out, 5127)
    assert not out.getvalue()
    pack(project, out, 5128)
    check_archive(out, 5128)
    with pytest.raises(InvalidArgumentError, match="more than the limit"):
        check_archive(out, 5127)


def test_too_many_entries_are_refused(project, monkeypatch):
    content = packed(write(project, {f"images/{n}": "" for n in range(9)}))
    monkeypatch.setattr(directory, "MAX_ENTRIES", 5)
    with pytest.raises(InvalidArgumentError, match="5 entries, most in images/"):
        packed(project)
    with pytest.raises(InvalidArgumentError, match="5 entries"):
        check_archive(io.BytesIO(content), LIMIT)


def test_only_a_folder_can_be_packed(project):
    with pytest.raises(InvalidArgumentError, match="is not a folder"):
        packed(project / "train.py")


FILE, FOLDER, LINK = tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE
SOUND = archive_of(("a", FILE, b"1"), ("b", FILE, random.Random(0).randbytes(5000)))
TAR = gzip.decompress(SOUND)
BAD_ARCHIVES = {
    "empty": (b"", "not a sound"),
    "not gzip": (TAR, "not a sound"),
    "not tar": (gzip.compress(b"text" * 500), "not a sound"),
    "cut short": (SOUND[:3000], "not a sound"),
    "tar cut short": (gzip.compress(TAR[:3000]), "not a sound"),
    "wrong sum": (SOUND[:-8] + bytes(4) + SOUND[-4:], "not a sound"),
    "damaged header": (gzip.compress(TAR[:1024] + b"x" + TAR[1025:]), "damaged header"),
    "long padding": (gzip.compress(TAR + bytes(5 << 20)), "oversized"),
    "large header": (archive_of(("a", FILE, b""), comment="x" * (2 << 20)), "oversized"),
    "too large": (archive_of(("a", FILE, bytes(LIMIT + 1))), "more than the limit"),
    "parent": (archive_of(("../a", FILE, b"")), "outside"),
    "link up": (archive_of(("a/b", LINK, "../..")), "outside"),
    "absolute link": (archive_of(("a", LINK, "/nowhere")), "outside"),
    "link up through a link": (archive_of(("a", LINK, "."), ("b", LINK, "a/..")), "outside"),
    "under a link": (archive_of(("a", LINK, "."), ("a/b", LINK, "..")), "under a link"),
    "twice": (archive_of(("a/b", FILE, b""), ("a", LINK, "c")), "twice"),
    "pipe": (archive_of(("a", tarfile.FIFOTYPE, "")), "not a file"),
    "long name": (archive_of(("a" * 256, FILE, b"")), "too long"),
}


@pytest.mark.parametrize("case", BAD_ARCHIVES)
def test_a_bad_archive_is_refused_and_leaves_nothing(tmp_path, case):
    content, cause = BAD_ARCHIVES[case]
    with pytest.raises(InvalidArgumentError, match=cause):
        check_archive(io.BytesIO(content), LIMIT)
    with pytest.raises(InvalidArgumentError, match=cause):
        unpack(io.BytesIO(content), tmp_path / "target", LIMIT)
    assert not os.listdir(tmp_path)


def test_an_absolute_name_is_refused(tmp_path):
    with pytest.raises(InvalidArgumentError, match="outside"):
        check_archive(io.BytesIO(archive_of((str(tmp_path / "a"), FILE, b""))), LIMIT)


def test_unpacks_what_tar_itself_writes(tmp_path):
    unpack(io.BytesIO(archive_of((".", FOLDER, ""), ("./a/b", FILE, b"1"))), tmp_path / "target", LIMIT)
    assert (tmp_path / "target/a/b").read_text() == "1"


def test_a_target_that_another_caller_made_stays(tmp_path):
    target = write(tmp_path / "target", {"a": "theirs"})
    unpack(io.BytesIO(SOUND), target, LIMIT)
    assert (target / "a").read_text() == "theirs"
    assert os.listdir(tmp_path) == ["target"]
