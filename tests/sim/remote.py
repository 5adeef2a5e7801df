"""A device in another process, which gets each program as a file. It shares only a pipe with the runtime.

Its DRAM is one flat array of noise at a high address, whose room is used again. The simulator is only its chip.
"""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np

import codesign as cd

ORIGIN, SIZE = 1 << 40, 1 << 22


class RemoteDevice:
    def __init__(self, folder):
        self._file, self._taken = Path(folder) / "submitted.cdp", {}
        self._process = subprocess.Popen([sys.executable, __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def allocate(self, size):
        address = ORIGIN
        for start, length in sorted(self._taken.items()):
            if start - address < size:
                address = start + length
        self._taken[address] = size + -size % 256
        return address

    def free(self, address):
        del self._taken[address]

    def copy_in(self, address, data):
        self._send("write", address, data)
        self.wait()

    def copy_out(self, address, size):
        self._send("read", address, size)
        return self.wait()

    def submit(self, program, base):
        program.save(self._file)
        self._send("start", base, str(self._file))

    def wait(self):
        return pickle.load(self._process.stdout)

    def stop(self):
        """Returns the modules that the other process imported."""
        self._send("stop", ORIGIN, None)
        modules = self.wait()
        self._process.communicate()
        return modules

    def _send(self, *message):
        pickle.dump(message, self._process.stdin)
        self._process.stdin.flush()


def serve():
    dram, chip, command = bytearray(np.random.default_rng(0).bytes(SIZE)), cd.SimulatorDevice(order_seed=5), None
    window = chip.allocate(SIZE)
    while command != "stop":
        command, address, argument = pickle.load(sys.stdin.buffer)
        at, reply = address - ORIGIN, None
        if command == "write":
            dram[at : at + len(argument)] = argument
        elif command == "read":
            reply = bytes(dram[at : at + argument])
        elif command == "start":
            chip.copy_in(window, bytes(dram))
            chip.submit(cd.load_program(argument), window + at)
            chip.wait()
            dram[:] = chip.copy_out(window, SIZE)
        else:
            reply = list(sys.modules)
        pickle.dump(reply, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve()
