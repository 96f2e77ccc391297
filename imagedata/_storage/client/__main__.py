"""Run by path, with the owner's pid and the listening descriptor as arguments and the setup on stdin."""

import os
import pickle
import socket
import sys
import types


def main() -> None:
    sys.path[:] = pickle.load(sys.stdin.buffer)
    # Empty stubs for the two packages above, whose __init__ would import numpy and pyarrow.
    storage = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    for name, folder in (("imagedata", os.path.dirname(storage)), ("imagedata._storage", storage)):
        sys.modules[name] = types.ModuleType(name)
        sys.modules[name].__path__ = [folder]
    from imagedata._storage.client.supervisor import supervise

    supervise(int(sys.argv[1]), socket.socket(fileno=int(sys.argv[2])), pickle.load(sys.stdin.buffer))


if __name__ == "__main__":
    main()
    os._exit(0)  # its owner is waiting, and there is nothing to flush
