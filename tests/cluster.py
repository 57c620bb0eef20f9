"""A real one-node SLURM on loopback, with pretend GPUs. Starting it needs root.

`python tests/cluster.py COMMAND...` runs and times a command that can reach it.
"""

import os
import shutil
import socket
import stat
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

CONFIG = """\
ClusterName=lesionflow
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={root}/munge.socket
StateSaveLocation={root}
SlurmdSpoolDir={root}/spool
SlurmctldPidFile={root}/controller.pid
SlurmdPidFile={root}/node.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
MinJobAge={memory}
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
ReturnToService=2
GresTypes=gpu
NodeName={host} NodeAddr=127.0.0.1 CPUs=8 RealMemory=64000 Gres=gpu:pretend:1,gpu:pretend-80gb:1
PartitionName=main Nodes=ALL Default=YES
PartitionName=cards Nodes=ALL
PartitionName=held Nodes=ALL
PartitionName=urgent Nodes=ALL PriorityTier=2
"""


def unavailable():
    return os.geteuid() != 0 or not all(
        map(shutil.which, ["slurmctld", "slurmd", "sbatch", "munged"])
    )


@contextmanager
def running_cluster(seconds_remembered=3600):
    """Yield the environment in which SLURM's commands reach this cluster."""
    with ExitStack() as stack:
        # munged refuses a folder below a private one, such as pytest's.
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        root.chmod(0o755)
        with (
            socket.create_server(("127.0.0.1", 0)) as a,
            socket.create_server(("127.0.0.1", 0)) as b,
        ):
            ports = [a.getsockname()[1], b.getsockname()[1]]
        host, settings = socket.gethostname().partition(".")[0], root / "slurm.conf"
        settings.write_text(
            CONFIG.format(host=host, root=root, ports=ports, memory=seconds_remembered)
        )
        for number, kind in enumerate(["pretend", "pretend-80gb"]):
            os.mknod(root / f"gpu{number}", stat.S_IFCHR | 0o666, os.stat(os.devnull).st_rdev)
            with (root / "gres.conf").open("a") as cards:
                cards.write(f"Name=gpu Type={kind} File={root}/gpu{number}\n")
        (root / "munge.key").touch(0o600)
        (root / "munge.key").write_bytes(os.urandom(128))
        # Snakemake's job-step plugin removes SLURM_CONF before it calls srun.
        (root / "srun").write_text(
            f'#!/bin/sh\nSLURM_CONF={settings} exec {shutil.which("srun")} "$@"\n'
        )
        (root / "srun").chmod(0o755)
        environment = os.environ | {
            "SLURM_CONF": str(settings),
            "PATH": f"{root}:{os.environ['PATH']}",
        }

        munge = [
            f"--{name}={root}/munge.{end}"
            for name, end in [
                ("key-file", "key"),
                ("socket", "socket"),
                ("pid-file", "pid"),
                ("seed-file", "seed"),
            ]
        ]
        for command in (["munged", "--foreground", *munge], ["slurmctld", "-D"], ["slurmd", "-D"]):
            daemon = stack.enter_context(
                subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL)
            )
            stack.callback(daemon.terminate)
            time.sleep(1)
        stack.callback(subprocess.run, ["scancel", "--user", "root"], env=environment)
        deadline = time.time() + 60
        while b"idle" not in subprocess.run(["sinfo"], env=environment, capture_output=True).stdout:
            assert time.time() < deadline, "SLURM did not start"
            time.sleep(0.5)
        yield environment


if __name__ == "__main__":
    with running_cluster() as environment:
        started = time.monotonic()
        subprocess.run(sys.argv[1:], env=environment, check=True)
        print(f"It took {time.monotonic() - started:.0f} seconds.")
