"""One `snakemake` call: what it must run, and what happens at its start and its end."""

import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from lesionflow.archive import STUDIES, progress_files
from lesionflow.catalog import architecture
from lesionflow.errors import UserError
from lesionflow.files import read_json, write_json
from lesionflow.folders import RESULTS
from lesionflow.pipeline.graph.cohorts import check_page, cohorts
from lesionflow.pipeline.graph.doctor import doctor
from lesionflow.pipeline.graph.explanations import explain
from lesionflow.pipeline.graph.hospitals import describe
from lesionflow.pipeline.graph.pixels import cache
from lesionflow.pipeline.graph.results import export, report, track
from lesionflow.pipeline.graph.runs import fetch_weights, gather, link, predict, train
from lesionflow.pipeline.identity import any_data, finished_runs, identify, scores_path
from lesionflow.pipeline.jobs import Job
from lesionflow.pipeline.plan import DEVELOPMENT, EXTERNAL, Plan
from lesionflow.pipeline.upgrade import keep_unversioned_results


class Call:
    """`wait_for` raises until a job has run, and `is_forced` tells what the user asked to rerun."""

    def __init__(
        self, plan: Plan, wait_for: Callable[[Job], object], is_forced: Callable[[Job], bool]
    ) -> None:
        self.plan, self.wait_for, self.is_forced = plan, wait_for, is_forced
        self.jobs: dict[str, Job] = {}
        self.requested: set[str] = set()
        self.awaited: set[str] = set()
        self.warned: set[str] = set()
        self.is_undecided = False
        self.has_started = False

    # Targets

    def check_outputs(self) -> list[str]:
        plan = self.plan
        return [
            *(describe(plan, name)["index"].path for name in plan.config.hospitals_in_use),
            *(check_page(plan, study)["page"].path for study in plan.config.studies),
            *(cohorts(plan, study)["cohorts"].path for study in plan.studies),
        ]

    def final_outputs(self) -> list[str]:
        plan = self.plan
        jobs = [stage(plan, s) for s in plan.config.studies for stage in (report, export, explain)]
        paths = [path for job in [*jobs, track(plan)] for path in job.outputs.values()]
        return [*self.check_outputs(), *paths, *self.database()]

    def database(self) -> list[str]:
        return [] if self.plan.config.mlflow.tracking_uri else [str(RESULTS / "mlflow.db")]

    # Jobs

    def job_file(self, name: str) -> str:
        return f"{self.plan.snapshot.folder}/jobs/{name}.json"

    def marker(self, name: str) -> str:
        """The output of `train` or `predict`. It is new in each call, so asking for it runs it."""
        return f"{self.plan.snapshot.folder}/done/{name}"

    def _write(self, job: Job) -> None:
        arguments = job.file["arguments"] | {"is_forced": self.is_forced(job)}
        write_json(Path(self.job_file(job.name)), {**job.file, "arguments": arguments})

    def enrol(self, job: Job) -> bool:
        """Note that a job is in the graph, and say whether it is out of date."""
        if job.name not in self.jobs:
            self.jobs[job.name] = job
            if self.has_started:
                self._write(job)
        # Weights that are on disk are never fetched again: there may be no internet.
        return job.stage is not fetch_weights and job.is_outdated()

    def missing_from_store(self, job: Job) -> list[Job]:
        """The training or scoring that must come before a job, beside its usual inputs."""
        if job.stage is link and not self._stored_run(job):
            return [train(self.plan, **job.wildcards)]
        return self._scoring(job.wildcards["study"]) if job.stage is gather else []

    def inputs(self, job: Job) -> dict[str, list[str]]:
        paths = {name: [file.path for file in files] for name, files in job.inputs.items()}
        markers = [self.marker(other.name) for other in self.missing_from_store(job)]
        return paths | {"missing_from_store": markers}

    def _wait_for_pixels(self, caching: Job) -> None:
        if caching.name not in self.awaited:
            self.awaited.add(caching.name)
            self.is_undecided |= any(job.is_outdated() for job in caching.ancestry().values())
        self.wait_for(caching)

    def _stored_run(self, job: Job) -> Path | None:
        """The finished run that a `link` job will take, unless one must be trained first."""
        study, recipe = job.wildcards["study"], job.arguments["recipe"]
        training = train(self.plan, **job.wildcards)
        is_asked_for = training.name in self.requested or any(map(self.is_forced, (job, training)))
        found = [] if is_asked_for else finished_runs(STUDIES / study, any_data(recipe))
        if found:
            self._wait_for_pixels(part := cache(self.plan, study, DEVELOPMENT))
            pretrained = self.plan.pretrained(study, model := job.wildcards["model"])
            if pretrained and not self.plan.config.weights_folder:
                self.wait_for(fetch_weights(self.plan, architecture(model).backbone))
            start = self.plan.hash_of(pretrained) if pretrained else None
            key = identify(recipe, read_json(Path(part["fingerprint"].path)), start)["key"]
            found = finished_runs(STUDIES / study, key)
        if not found:
            self.requested.add(training.name)
            self._warn_of_partners(study)
        return next(iter(found), None)

    def _warn_of_partners(self, study: str) -> None:
        names = [entry.name for entry in self.plan.studies[study].remote]
        if names and study not in self.warned:
            self.warned.add(study)
            print(
                f"Warning: {study} will be trained again, so the validation.json of "
                f"{', '.join(names)} will no longer fit its model. To keep that, stop now and undo "
                "the change.",
                file=sys.stderr,
            )

    def _scoring(self, study: str) -> list[Job]:
        plan, needed = self.plan, []
        runs = [self._stored_run(link(plan, study, *run)) for run in plan.runs(study)]
        for part in plan.parts(study)[1:]:
            job = predict(plan, study, part.removeprefix(EXTERNAL))
            is_asked_for = job.name in self.requested or self.is_forced(job) or not all(runs)
            if is_asked_for or not all(run and self._is_scored(job, run, part) for run in runs):
                self.requested.add(job.name)
                needed.append(job)
        return needed

    def _is_scored(self, job: Job, run: Path, part: str) -> bool:
        if not (run / "scores" / part).exists():
            return False
        self._wait_for_pixels(cached := cache(self.plan, job.wildcards["study"], part))
        weights, seen = read_json(run / "run.json")["weights"], Path(cached["fingerprint"].path)
        return scores_path(run, weights, job.arguments["code"], part, read_json(seen)).exists()

    # Start and end

    def start(self) -> None:
        _close_to_others(RESULTS, Path(".snakemake"))
        keep_unversioned_results()
        self.plan.snapshot.write()
        for job in self.jobs.values():
            self._write(job)
        self.has_started = True

    def finish(self) -> None:
        self.plan.snapshot.remove()
        marker = Path(track(self.plan)["marker"].path)
        if marker.exists() and (message := marker.read_text()):  # the server was not reached
            print(f"Warning: {message}", file=sys.stderr)
            marker.unlink()

    def show_doctors_report(self, was_shown: bool) -> None:
        job = doctor(self.plan)
        if job.name in self.jobs:
            text = Path(job["report"].path).read_text()
            print(f"See {job['report'].path}" if was_shown else text, file=sys.stderr)
            if "PROBLEM" in text:
                sys.exit(1)

    def finish_after_failure(self) -> None:
        """No rule runs after a failure, and yet MLflow should show it."""
        self.finish()
        if any(map(progress_files, STUDIES.glob("*"))):
            from lesionflow.tracking.sync import track_failure

            with suppress(UserError):  # the job's own message matters more
                track_failure(self.plan.config.mlflow.tracking_uri, list(self.plan.config.studies))
        print(
            "Once the cause is mended, the same command continues from here.",
            file=sys.stderr,
        )

    def explain_dry_run(self) -> None:
        if self.is_undecided:
            print(
                "This dry run cannot know yet whether `train` or `predict` must run. That depends "
                "on the images, which the jobs above read first. A finished run is used again if "
                "its cases, labels, pixels and settings are the same."
            )


def _close_to_others(*folders: Path) -> None:
    """Keep patient data from other users and from git. Rights granted later are left alone."""
    for folder in folders:
        folder.mkdir(exist_ok=True)
        if not (folder / ".gitignore").exists():
            folder.chmod(0o700)
            (folder / ".gitignore").write_text("*\n")
