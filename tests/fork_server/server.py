"""Imports Gramline once, and runs each `gramline` command in a fork of itself.

It takes the number of a listening socket, and the modules to import. It ends when its standard
input is closed.
"""

import atexit
import gc
import marshal
import os
import select
import socket
import sys
import threading
from importlib import import_module

from gramline.cli import main
from gramline.flows.server import prefect_environment


def await_client(listener):
    """Returns only in a fork, one for each client."""
    forks = []
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        client, _ = listener.accept()
        if (fork := os.fork()) == 0:
            listener.close()
            return client
        client.close()
        forks = [pid for pid in forks if os.waitpid(pid, os.WNOHANG)[0] == 0] + [fork]
    for fork in forks:
        os.waitpid(fork, 0)
    sys.exit()


def take_the_place_of(client):
    """Takes over the client's standard streams, arguments, folder and environment."""
    for number, descriptor in enumerate(socket.recv_fds(client, 1, 3)[1]):
        os.dup2(descriptor, number)
        os.close(descriptor)
    with client.makefile("rb") as request:
        sys.argv, folder, environment = marshal.load(request)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:0] = environment["PYTHONPATH"].split(os.pathsep)


def run_for(client):
    """It ends as Python would, but without taking each module apart, which is slow."""
    take_the_place_of(client)
    try:
        main()
    except SystemExit as end:
        threading._shutdown()
        atexit._run_exitfuncs()
        sys.stdout.flush()
        client.send(bytes([end.code or 0]))
        os._exit(0)


if __name__ == "__main__":
    listening, *modules = sys.argv[1:]
    gc.disable()
    with prefect_environment():
        for module in modules:
            import_module(module)
    gc.freeze()  # Or each fork copies every page that its collector walks.
    gc.enable()
    run_for(await_client(socket.socket(fileno=int(listening))))
