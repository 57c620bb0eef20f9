"""Mends two faults of Snakemake's SLURM executor that none of its settings avoid.

It waits for ever on a job that SLURM has forgotten or has preempted for good, and it leaves the
log of a killed job without a cause.
"""

import os
import re
import subprocess
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

LONGEST_POLL_SECONDS = 60
ENDED = {"PREEMPTED", "COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "OUT_OF_MEMORY"}
ENDED |= {"BOOT_FAIL", "DEADLINE"}
FORGOTTEN = "no longer known to SLURM"
SLURM_LINE = re.compile(r"^\[?[\d\-T:.]*\]? ?(?:slurmstepd|srun|error:).*", re.MULTILINE)
REMEDIES = {
    "OUT_OF_MEMORY|oom.kill|memory limit": "It needed more memory. Each retry asks for twice as "
    "much; to ask for more at once, set `mem_mb` for this rule in profiles/slurm/config.yaml.",
    "TIMEOUT|TIME LIMIT": "It needed more time. Training resumes from its checkpoint; to ask "
    "for more at once, set `runtime` for this rule in profiles/slurm/config.yaml.",
    "PREEMPT": "Another job took its place. Training resumes from its checkpoint.",
}


def _states(name: str) -> dict[str, str] | None:
    """What SLURM knows of one call's jobs; None if it does not answer."""
    command = ["squeue", "--noheader", "--array", "--states=all", "--format=%i %T", "--name", name]
    try:
        listing = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True)
    except subprocess.SubprocessError:
        return None
    return dict(re.findall(r"^(\S+) (\S+)$", listing.stdout, re.MULTILINE))


def explain_end(verdict: str, slurm_log: str) -> str:
    said = "\n".join([*SLURM_LINE.findall(slurm_log)[-5:], verdict])
    remedies = [remedy for sign, remedy in REMEDIES.items() if re.search(sign, said)]
    return "\n".join([said, *remedies[:1]]) + "\n"


def _left_a_receipt(submitted: Any) -> bool:
    receipt = Path(submitted.job.params.receipt)
    # Listing the folder makes NFS look again.
    return receipt.parent.is_dir() and receipt.name in os.listdir(receipt.parent)


def watch_jobs(executor: Any) -> None:
    """Wrap the methods of the executor's class."""
    check, fail = executor.check_active_jobs, executor.report_job_error
    succeed = executor.report_job_success
    reported: set[str] = set()
    seemed_over: set[str] = set()

    def report_job_success(self: Any, submitted: Any) -> None:
        reported.add(submitted.external_jobid)
        succeed(self, submitted)

    def report_job_error(self: Any, submitted: Any, msg: str | None = None, **more: Any) -> None:
        reported.add(submitted.external_jobid)
        slurm_log = (submitted.aux or {}).get("slurm_logfile")
        said = slurm_log.read_text(errors="replace") if slurm_log and slurm_log.exists() else ""
        for log in map(Path, submitted.job.log):
            # A job that ended by itself has said why.
            if log.parent.is_dir() and not (log.exists() and b"\nError: " in log.read_bytes()):
                with log.open("a") as stream:
                    stream.write(explain_end((msg or "").partition("Detailed")[0], said))
        fail(self, submitted, msg, **more)

    async def check_active_jobs(self: Any, jobs: list[Any]) -> AsyncIterator[Any]:
        async for _ in check(self, jobs):  # when its query fails, it yields no job at all
            pass
        self.next_seconds_between_status_checks = min(
            self.next_seconds_between_status_checks, LONGEST_POLL_SECONDS
        )
        waiting = [job for job in jobs if job.external_jobid not in reported]
        states = _states(self.run_uuid) if waiting else None
        for job in waiting:
            number = job.external_jobid
            is_elsewhere = any(job.job.resources.get(key) for key in ("cluster", "clusters"))
            state = "" if states is None or is_elsewhere else states.get(number, FORGOTTEN)
            if state not in {*ENDED, FORGOTTEN}:
                seemed_over.discard(number)
                yield job
            elif number not in seemed_over:  # SLURM may be about to requeue it
                seemed_over.add(number)
                self.next_seconds_between_status_checks = 5
                yield job
            elif state == "COMPLETED" or (state == FORGOTTEN and _left_a_receipt(job)):
                self.report_job_success(job)
            else:
                self.report_job_error(job, f"SLURM job {number} did not finish. It is {state}.")

    executor.report_job_success, executor.report_job_error = report_job_success, report_job_error
    executor.check_active_jobs = check_active_jobs
