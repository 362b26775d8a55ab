"""restricted.py [--as USER_ID] [--refuse CALL] COMMAND...

Runs the command under a seccomp filter that refuses what a default container, Linux 4.18 and NFS
refuse. It is a stand-in for those, on whatever kernel runs the tests.
"""

import ctypes
import errno
import os
import sys

ALLOW, ERRNO, MASKED_EQUAL = 0x7fff0000, 0x00050000, 7
CLONE_NEWNS, CLONE_NEWUSER, NEW_LISTENER, FICLONE = 0x20000, 0x10000000, 8, 0x40049409
FIRST_CALL_AFTER_4_18 = 424


class Comparison(ctypes.Structure):
    _fields_ = [("argument", ctypes.c_uint), ("operator", ctypes.c_int),
                ("mask", ctypes.c_uint64), ("value", ctypes.c_uint64)]


def has_bits(argument, bits):
    return Comparison(argument, MASKED_EQUAL, bits, bits)


def restrict(also_refused):
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.seccomp_init(ALLOW))

    def refuse(call, error, *tests):
        number = library.seccomp_syscall_resolve_name(call.encode()) if call == str(call) else call
        assert library.seccomp_rule_add_array(context, ERRNO | error, number, len(tests),
                                              (Comparison * len(tests))(*tests)) == 0, call

    for call in ("unshare", "setns", "mount", "umount2", "chroot", "pivot_root", "bpf", "kcmp",
                 "process_vm_readv", "process_vm_writev", "userfaultfd", *also_refused):
        refuse(call, errno.EPERM)
    for flag in (CLONE_NEWNS, CLONE_NEWUSER):
        refuse("clone", errno.EPERM, has_bits(0, flag))
    for number in range(FIRST_CALL_AFTER_4_18, 480):
        refuse(number, errno.ENOSYS)
    if "seccomp" not in also_refused:
        refuse("seccomp", errno.EINVAL, has_bits(1, NEW_LISTENER))
    for flag in (1, 2, 4):
        refuse("renameat2", errno.EINVAL, has_bits(4, flag))
    refuse("openat", errno.EOPNOTSUPP, has_bits(2, os.O_TMPFILE))
    refuse("ioctl", errno.EOPNOTSUPP, Comparison(1, MASKED_EQUAL, 0xffffffff, FICLONE))
    for call in ("setxattr", "lsetxattr", "fsetxattr", "fallocate"):
        refuse(call, errno.EOPNOTSUPP)
    assert library.seccomp_load(context) == 0


def main(words):
    also_refused = []
    while words[0] in ("--as", "--refuse"):
        flag, value, *words = words
        if flag == "--refuse":
            also_refused.append(value)
        else:
            os.setgroups([])
            os.setgid(int(value))
            os.setuid(int(value))
    restrict(also_refused)
    os.execv(words[0], words)


if __name__ == "__main__":
    main(sys.argv[1:])
