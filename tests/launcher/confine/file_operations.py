"""Does the operations that its arguments name, in the working folder, and prints each result.

An operation is "FOLDER VERB PATH OTHER". It is done from within FOLDER, if that can be entered.
"""

import ctypes
import errno
import os
import shutil
import stat
import sys

TOP = os.getcwd()
LIBC = ctypes.CDLL(None, use_errno=True)
LIBC.fopen.restype = ctypes.c_void_p


def write(path, mode, text):
    with open(path, mode) as file:
        file.write(text)


def read(path):
    with open(path) as file:
        return file.read()


def read_in_c(path):
    stream = ctypes.c_void_p(LIBC.fopen(path.encode(), b"rb"))
    if not stream:
        raise OSError(ctypes.get_errno(), "")
    buffer = ctypes.create_string_buffer(99)
    LIBC.fread(buffer, 1, 98, stream)
    LIBC.fclose(stream)
    return buffer.value


def describe(status):
    return oct(status.st_mode), status.st_size if stat.S_ISREG(status.st_mode) else None


def change_mode_by_descriptor(path):
    fd = os.open(path, os.O_RDONLY if os.path.isdir(path) else os.O_RDWR)
    os.fchmod(fd, 0o750)
    os.close(fd)


def make_by_descriptor(path, other):
    fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    os.close(os.open(other, os.O_WRONLY | os.O_CREAT, 0o640, dir_fd=fd))
    return sorted(os.listdir(fd))


def link(path, other):
    """A write parts an original from its other names, so this makes it the view's own first."""
    if os.path.isfile(path) and not os.path.islink(path):
        write(path, "a", "")
    os.link(path, other)


def set_time(path):
    os.utime(path, (5, 5))
    return os.stat(path).st_mtime


def everything(folder="."):
    for entry in sorted(os.scandir(folder), key=lambda each: each.name):
        yield entry.path, describe(entry.stat(follow_symlinks=False))
        if entry.is_symlink():
            yield os.readlink(entry.path), os.path.exists(entry.path)
        elif entry.is_dir():
            yield from everything(entry.path)
        else:
            yield read(entry.path)


VERBS = {
    "write": lambda path, other: write(path, "w", other),
    "append": lambda path, other: write(path, "a", other),
    "update": lambda path, other: write(path, "r+", other),
    "create": lambda path, other: write(path, "x", other),
    "truncate": lambda path, other: os.truncate(path, 2),
    "mkdir": lambda path, other: os.mkdir(path),
    "makedirs": lambda path, other: os.makedirs(path, exist_ok=True),
    "unlink": lambda path, other: os.unlink(path),
    "rmdir": lambda path, other: os.rmdir(path),
    "rmtree": lambda path, other: shutil.rmtree(path),
    "rename": os.rename,
    "symlink": lambda path, other: os.symlink(other, path),
    "link": link,
    "chmod": lambda path, other: os.chmod(path, 0o711),
    "fchmod": lambda path, other: change_mode_by_descriptor(path),
    "utime": lambda path, other: set_time(path),
    "openat": make_by_descriptor,
    "read": lambda path, other: read(path),
    "fopen": lambda path, other: read_in_c(path),
    "stat": lambda path, other: describe(os.stat(path)),
    "lstat": lambda path, other: describe(os.lstat(path)),
    "access": lambda path, other: os.access(path, os.F_OK),
    "list": lambda path, other: sorted(os.listdir(path)),
    "readlink": lambda path, other: os.readlink(path),
    "realpath": lambda path, other: os.path.relpath(os.path.realpath(path), TOP),
    "everything": lambda path, other: list(everything()),
}

for operation in sys.argv[1:]:
    folder, verb, path, other = operation.split()
    os.chdir(TOP)
    # A process in a folder that is then moved or removed is beyond what a view promises.
    if verb not in ("rename", "rmtree", "rmdir") and os.path.isdir(folder):
        os.chdir(folder)
    try:
        result = VERBS[verb](path, other)
    except OSError as error:
        result = errno.errorcode.get(error.errno)
        if verb == "rename" and (path + " " + other + " ").count("/ "):
            result = "fails"  # kernels differ in which of two faults they name
    print(operation, "in", os.path.relpath(os.getcwd(), TOP), "->", result)
