"""Opens a trial's working folder before its program, and closes it afterwards.

Opening lays out the code and the data, and brings back what earlier runs wrote. Closing removes what was laid out and
has not changed, and moves the rest to the output folder. Either may be cut off at any point, and run again.

`launch/working_folder.sh` does the same where there is no Python, more slowly. One suite tests both. Like the
supervisor, in which it runs, this imports only what is built in.
"""

import errno
import marshal
import os
import stat
import time

STATE = ".working-folder"
"""In the root."""
LIST, READY = f"{STATE}/list", f"{STATE}/ready"
"""What was laid out; and the sign that the folder may hold something of the program's."""
OLD, HIGH = f"{STATE}/old", f"{STATE}/high"
"""Their dates are those of the data and of the code, so any other is the program's doing. Data is older, for `make`."""
OLD_TIME = 946_684_800
DATA_SCRIPT = ".tunery-data"
"""In a snapshot. It says what to bring from the study's folder: in its first line, and again for sh."""
WRITTEN = ".tunery-written"
"""In the output folder: an empty file for each entry there that came from the working folder."""
COLLIDING, ABOVE = "working-folder", "above-working-folder"
"""In the output folder: files whose names it had already, and those that were written through `..`."""
MOST_NEIGHBOURS, MOST_FURTHER_UP = 5000, 100
MOUNTS = "/proc/self/mounts"
LARGE_BYTES = 10 << 20

Paths = tuple[str, ...]


class OwnFolder:
    """Takes the fields of `interface.WorkingFolder`."""

    def __init__(
        self,
        root: str,
        inner: str,
        outputs: str,
        data: str,
        shared: Paths,
        omitted: Paths,
        superseded: Paths,
        mark: str,
    ) -> None:
        self.root, self.outputs, self.data, self.shared, self.mark = root, outputs, data, shared, mark
        self.superseded, self.left_out = superseded, {DATA_SCRIPT, *omitted, *(path.rstrip("/") for path in shared)}
        self.path = f"{root}/{inner}"
        self.laid_out: dict[str, int] = {}
        """By path from the root, the date that each was given."""

    def open(self, code: str) -> str:
        """Returns a line that says why it could not, if so."""
        try:
            self.save()
            os.makedirs(self.path)
            os.mkdir(f"{self.root}/{STATE}")
            now = int(time.time()) - 5
            for name, date in (OLD, OLD_TIME), (HIGH, now):
                touch(f"{self.root}/{name}", date)
            self.copy_code(code, "", now)
            if self.data:
                self.lay_out_data(code)
                self.link_neighbours()
            for path in sorted(self.shared):
                self.link_shared(code, path)
            with open(f"{self.root}/{LIST}", "wb") as file:
                marshal.dump(self.laid_out, file)
            touch(f"{self.root}/{READY}", now)
            self.bring_back()
        except OSError as error:
            return f"tunery: error: cannot make the working folder: {error}\n"
        return ""

    def close(self) -> str:
        """Returns lines for the log."""
        try:
            return self.save()
        except OSError as error:
            return f"[tunery: not all that it wrote could be moved to its outputs: {error.strerror}]\n"

    def copy_code(self, code: str, inner: str, date: int) -> None:
        for entry in entries(code + inner):
            path = f"{inner}/{entry.name}"
            if path[1:] in self.left_out:
                continue
            if entry.is_symlink():
                self.link(os.readlink(entry), self.path + path)
            elif entry.is_dir():
                os.mkdir(self.path + path, stat.S_IMODE(entry.stat().st_mode) | stat.S_IRWXU)
                self.copy_code(code, path, date)
            else:
                self.copy(entry.path, self.path + path, date)

    def lay_out_data(self, code: str) -> None:
        """What has gone since the snapshot is left out. Through a dangling link, a trial would write in `data`."""
        folders, copied, linked, unwatched = read_layout(code)
        for path in folders:
            os.makedirs(f"{self.path}/{path}", exist_ok=True)
        for paths in copied, linked + unwatched:
            for path in paths:
                source, target = (os.path.normpath(f"{top}/{path}") for top in (self.data, self.path))
                if path not in self.left_out and os.path.exists(source) and not os.path.lexists(target):
                    self.copy(source, target, OLD_TIME) if paths is copied else self.link(source, target)
        # Following a link changes its access time, where the file system keeps that. This one tells whether it does.
        self.link("old", test := f"{self.root}/{STATE}/test")
        os.stat(test)

    def link_neighbours(self) -> None:
        """Lets `../data` lead where it does from the study's folder."""
        real, here, most = self.data, self.path, MOST_NEIGHBOURS
        while here != self.root:
            here, real = os.path.dirname(here), os.path.dirname(real)
            is_wanted = (real != "/" or most == MOST_NEIGHBOURS) and os.access(real, os.R_OK)
            names = os.listdir(real) if is_wanted else []
            for name in set(names).difference(os.listdir(here)) if len(names) <= most else ():
                self.link(os.path.join(real, name), f"{here}/{name}")
            most = MOST_FURTHER_UP

    def link_shared(self, code: str, given: str) -> None:
        path, common = given.rstrip("/"), f"{os.path.dirname(self.outputs)}/shared"
        link = os.path.normpath(f"{self.path}/{path}")
        target = os.path.normpath(f"{self.data}/{path}") if self.data else common + os.path.normpath(f"/{path}")
        if not (self.data or path.startswith("../")) and os.path.exists(f"{code}/{path}"):
            target = f"{common}/{os.path.basename(code)}/{path}"
            copy_once(f"{code}/{path}", target, f"{common}/.new-{self.mark}")
        elif not os.path.exists(target):
            is_file = "." in os.path.basename(given)[1:]
            os.makedirs(os.path.dirname(target) if is_file else target, exist_ok=True)
        os.makedirs(os.path.dirname(link), exist_ok=True)
        # Inside a linked folder it is shared already.
        if os.path.realpath(link) != os.path.realpath(target):
            self.link(target, link)

    def copy(self, source: str, target: str, date: int) -> None:
        """With bare descriptors, which take half the time of file objects."""
        reader = os.open(source, os.O_RDONLY)
        try:
            status = os.fstat(reader)
            writer = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, stat.S_IMODE(status.st_mode))
            try:
                done = 0
                while done < status.st_size and (data := os.pread(reader, min(status.st_size - done, 1 << 20), done)):
                    done += os.write(writer, data)
                os.utime(writer, (date, date))
            finally:
                os.close(writer)
        finally:
            os.close(reader)
        self.laid_out[target[len(self.root) :]] = date

    def link(self, target: str, link: str) -> None:
        os.symlink(target, link)
        os.utime(link, (OLD_TIME, OLD_TIME), follow_symlinks=False)
        self.laid_out[link[len(self.root) :]] = OLD_TIME

    def bring_back(self) -> None:
        if is_folder(marks := f"{self.outputs}/{WRITTEN}"):
            for path in self.superseded:
                mark = path
                while mark and not os.path.exists(f"{marks}/{mark}"):
                    mark = os.path.dirname(mark)
                is_written = os.path.isfile(f"{marks}/{mark}") and not os.path.islink(f"{self.outputs}/{mark}")
                if is_written and os.path.isfile(f"{self.outputs}/{path}"):
                    os.unlink(f"{self.outputs}/{path}")
            move_marked(self.outputs, self.path, marks)
            remove(marks)
        for name, target in (COLLIDING, self.path), (ABOVE, self.root):
            if is_folder(source := f"{self.outputs}/{name}"):
                replace(source, target)

    def save(self) -> str:
        notes = []
        if has_mount(self.root):
            raise OSError(errno.EBUSY, "something is mounted in its working folder")
        if os.path.exists(f"{self.root}/{READY}"):
            with open(f"{self.root}/{LIST}", "rb") as file:
                laid_out = marshal.load(file)
            unused = self.prune(self.root, laid_out)
            if self.data and os.lstat(f"{self.root}/{STATE}/test").st_atime > OLD_TIME:
                notes += [
                    ("unused", f".{path[len(self.path) :]}") for path in unused if path.startswith(f"{self.path}/")
                ]
            os.makedirs(self.outputs, exist_ok=True)
            if is_folder(self.path):
                notes += [("made", each.name) for each in entries(self.path) if is_folder(each) and is_large(each.path)]
                move_out(self.path, self.outputs, f"{self.outputs}/{WRITTEN}")
                self.prune(self.root, {})
                if is_folder(self.path):
                    replace(self.path, f"{self.outputs}/{COLLIDING}")
                    self.prune(self.root, {})
            for entry in entries(self.root):
                if entry.name != STATE:
                    os.makedirs(f"{self.outputs}/{ABOVE}", exist_ok=True)
                    replace(entry.path, f"{self.outputs}/{ABOVE}/{entry.name}")
            os.unlink(f"{self.root}/{READY}")
        remove(self.root)
        return "".join(f"[{self.mark} {kind}] {text}\n" for kind, text in notes if "\n" not in text)

    def prune(self, folder: str, laid_out: dict[str, int]) -> list[str]:
        """Removes what is as it was laid out, and empty folders. Returns the links that were never followed."""
        unused = []
        for entry in entries(folder):
            if entry.name == "__pycache__":
                remove(entry.path)
            elif not is_folder(entry):
                status = entry.stat(follow_symlinks=False)
                if status.st_mtime == laid_out.get(entry.path[len(self.root) :]):
                    unused += [entry.path] if entry.is_symlink() and status.st_atime == OLD_TIME else []
                    os.unlink(entry)
                elif entry.is_symlink() and (target := os.readlink(entry)).startswith(f"{self.path}/"):
                    # It would lead nowhere once the working folder is gone.
                    os.unlink(entry)
                    os.symlink(os.path.relpath(target, folder), entry)
            elif entry.name != STATE:
                if not os.access(entry, os.R_OK | os.W_OK | os.X_OK):  # It could not be moved.
                    os.chmod(entry, entry.stat().st_mode | stat.S_IRWXU)
                unused += self.prune(entry.path, laid_out)
                remove_if_empty(entry.path)
        return unused


def read_layout(snapshot: str) -> tuple[list[str], list[str], list[str], list[str]]:
    """The folders, the copied files, the links to watch, and the other links."""
    with open(f"{snapshot}/{DATA_SCRIPT}", "rb") as script:
        lists = bytes.fromhex(script.readline()[1:].decode()).split(b"\0/\0")
    folders, copied, linked, unwatched = ([os.fsdecode(path) for path in each.split(b"\0") if path] for each in lists)
    return folders, copied, linked, unwatched


def layout_line(*lists: list[str]) -> str:
    """For `read_layout`. It is a comment to sh, and needs no parser that is slow to load."""
    return "#" + b"\0/\0".join(b"\0".join(map(os.fsencode, sorted(paths))) for paths in lists).hex()


def move_out(source: str, target: str, marks: str) -> None:
    """Leaves what would replace something that the program wrote in `target` itself."""
    for entry in entries(source):
        to, mark = f"{target}/{entry.name}", f"{marks}/{entry.name}"
        if not os.path.lexists(to) or os.path.isfile(mark):
            os.makedirs(marks, exist_ok=True)
            remove(mark)
            touch(mark, OLD_TIME)
            replace(entry.path, to)
        elif is_folder(entry) and is_folder(to):
            move_out(entry.path, to, mark)


def move_marked(source: str, target: str, marks: str) -> None:
    for mark in entries(marks):
        path, to = f"{source}/{mark.name}", f"{target}/{mark.name}"
        if mark.is_dir():
            if not is_folder(to):
                remove(to)
                os.mkdir(to)
            move_marked(path, to, mark.path)
        elif os.path.lexists(path):
            replace(path, to)


def replace(source: str, target: str) -> None:
    """Moves it there. Two folders are merged, and no link is followed."""
    if is_folder(source) and is_folder(target):
        for entry in entries(source):
            replace(entry.path, f"{target}/{entry.name}")
        os.rmdir(source)
    else:
        remove(target)
        os.rename(source, target)


def copy_once(source: str, target: str, draft: str) -> None:
    """The first trial of each snapshot makes the copy that all use. It appears whole."""
    if os.path.exists(target):
        return
    import shutil

    os.makedirs(os.path.dirname(target), exist_ok=True)
    remove(draft)
    shutil.copytree(source, draft, symlinks=True) if os.path.isdir(source) else shutil.copy(source, draft)
    try:
        if not os.path.exists(target):
            os.rename(draft, target)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
    remove(draft)


def has_mount(folder: str) -> bool:
    """What is on a volume that is mounted inside must be neither moved nor removed."""
    if not (os.path.exists(folder) and os.path.exists(MOUNTS)):
        return False
    with open(MOUNTS, "rb") as mounts:
        return b" %s/" % os.fsencode(os.path.realpath(folder)).replace(b" ", rb"\040") in mounts.read()


def is_large(folder: str) -> bool:
    size = 0
    for top, _, names in os.walk(folder):
        for name in names:
            if (size := size + os.lstat(f"{top}/{name}").st_size) >= LARGE_BYTES:
                return True
    return False


def entries(folder: str) -> "list[os.DirEntry[str]]":
    with os.scandir(folder) as found:
        return list(found)


def is_folder(path: "str | os.DirEntry[str]") -> bool:
    if isinstance(path, str):
        return os.path.isdir(path) and not os.path.islink(path)
    return path.is_dir(follow_symlinks=False)


def touch(path: str, date: int) -> None:
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666))
    os.utime(path, (date, date))


def remove(path: str) -> None:
    if is_folder(path):
        for entry in entries(path):
            remove(entry.path)
        os.rmdir(path)
    elif os.path.lexists(path):
        os.unlink(path)


def remove_if_empty(folder: str) -> None:
    try:
        os.rmdir(folder)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
