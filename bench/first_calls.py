"""Becomes a program, and appends to a file the address of each of its listed functions that runs. For x86-64 Linux.

Arguments: a file of addresses in hex, the file to append to, and the command. Each function gets a breakpoint that
is taken out when it is hit, so the program runs at full speed.
"""

import ctypes
import os
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

PEEK_USER, POKE_USER, CONTINUE, SEIZE = 3, 6, 7, 0x4206
FOLLOW_THREADS_AND_EXEC, ALL_THREADS, EXEC_EVENT = 0x18, 0x40000000, 4
INSTRUCTION_POINTER, BREAKPOINT = 16 * 8, 0xCC

ptrace = ctypes.CDLL(None).ptrace
ptrace.restype, ptrace.argtypes = ctypes.c_long, [ctypes.c_long] * 4


def stops() -> Iterator[tuple[int, int, int]]:
    """The thread, the signal and the event of each stop, until the program is gone."""
    while True:
        try:
            thread, status = os.waitpid(-1, ALL_THREADS)
        except ChildProcessError:
            return
        if os.WIFSTOPPED(status):
            yield thread, os.WSTOPSIG(status), status >> 16


def calls(program: int, functions: set[int]) -> Iterator[int]:
    base, memory, code = 0, -1, b""
    first, last = min(functions), max(functions)
    for thread, number, event in stops():
        if event == EXEC_EVENT:
            base = int(Path(f"/proc/{program}/maps").read_text().split("-")[0], 16)
            memory = os.open(f"/proc/{program}/mem", os.O_RDWR)
            code = os.pread(memory, last - first + 1, base + first)
            marked = bytearray(code)
            for address in functions:
                marked[address - first] = BREAKPOINT
            os.pwrite(memory, marked, base + first)
        elif number == signal.SIGTRAP and not event:
            address = ptrace(PEEK_USER, thread, INSTRUCTION_POINTER, 0) - 1 - base
            # Otherwise it has just been killed.
            if address in functions:
                os.pwrite(memory, code[address - first : address - first + 1], base + address)
                ptrace(POKE_USER, thread, INSTRUCTION_POINTER, base + address)
                yield address
        ptrace(CONTINUE, thread, 0, 0 if number == signal.SIGTRAP else number)


def main() -> None:
    listed, ran, *command = sys.argv[1:]
    program, (is_seized, say_seized) = os.getpid(), os.pipe()
    # The child traces its parent, so that whoever started this can signal the program itself.
    if os.fork():
        os.close(say_seized)
        if not os.read(is_seized, 1):
            sys.exit("This process cannot be traced. Run it as root.")
        os.execv(command[0], command)
    if ptrace(SEIZE, program, 0, FOLLOW_THREADS_AND_EXEC) == 0:
        os.write(say_seized, b".")
        functions = {int(line, 16) for line in Path(listed).read_text().split()}
        with open(ran, "a", buffering=1) as out:
            out.writelines(f"{address:x}\n" for address in calls(program, functions))


if __name__ == "__main__":
    main()
