"""Hands a command to a fork server, and stands in for it. Each job starts here, so imports are few.

The stand-in sends its output streams, arguments and environment. It is sent one byte once the
command has started, and its exit status once it has ended.
"""

import marshal
import os
import signal
import socket
import sys

SERVE = "fork-server"  # the launcher's argument that starts a server
SERVER = "LESIONFLOW_SERVER"  # the variable that names the socket
STREAMS = [1, 2]
KILLED = 128 + signal.SIGKILL


def hand_over(address: str) -> int | None:
    """The exit status of this process's command, or None if no server took it."""
    with socket.socket(socket.AF_UNIX) as server:
        try:
            server.connect(address)
            socket.send_fds(server, [b"."], STREAMS)
            server.sendall(marshal.dumps((sys.argv[1:], dict(os.environ))))
            if not server.recv(1):
                return None
        except OSError:
            return None
        except KeyboardInterrupt:
            return 128 + signal.SIGINT
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the job hears Ctrl-C itself, and tidies up
        status = server.recv(1)
    return status[0] if status else KILLED
