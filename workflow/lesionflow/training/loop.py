"""The one training loop, for every model, recipe, view and class count."""

import math
import time

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lesionflow.errors import UserError
from lesionflow.files import Json
from lesionflow.metrics import tuning_scores
from lesionflow.models.network import Network
from lesionflow.schema.runs import RunSettings
from lesionflow.training.augmentation import augmented_input
from lesionflow.training.cases import Cases, Pixels
from lesionflow.training.hardware import avoid_slow_cpu_kernels, has_native_bfloat16, place
from lesionflow.training.optimiser import build_optimiser, learning_rate, set_rate
from lesionflow.training.scoring import score


def first_kept_epoch(training: Json) -> int:
    """The first epoch, counted from 1, that may be kept."""
    eligible = math.ceil(round(training["epochs"] * training["keep_from_last"], 6))
    return int(training["epochs"] - max(eligible, 1) + 1)


class Trainer:
    def __init__(
        self,
        network: Network,
        settings: RunSettings,
        pixels: Pixels,
        train: Cases,
        validation: Cases,
        black: list[float],
    ) -> None:
        place(network, pixels.device)
        self.network = network
        self.settings, self.training = settings, settings["training"]
        self.pixels, self.train, self.validation = pixels, train, validation
        self.labels = train.labels(settings["classes"])
        self.black = torch.tensor(black, device=pixels.device).view(-1, 1, 1)
        self.optimiser = build_optimiser(self.network, self.training)
        self.mixed_precision = self.training["precision"] == "auto" and has_native_bfloat16(
            pixels.device
        )
        if self.mixed_precision and pixels.device.type == "cpu":
            avoid_slow_cpu_kernels(network, self.training["image_size"])
        self.history: list[Json] = []
        self.kept_epoch = 0
        self.kept_weights: dict[str, Tensor] = {}

    def run_epoch(self) -> Json:
        """Train and validate the next epoch, and keep its weights if it is the best so far."""
        start = time.perf_counter()
        record: Json = {"epoch": len(self.history) + 1, **self._fit(len(self.history))}
        scores, _ = self.validate(self.mixed_precision)
        record |= {f"validation_{name}": value for name, value in scores.items()}
        self.history.append(record)
        if record["epoch"] >= first_kept_epoch(self.training) and (
            not self.kept_epoch or self._merit(record["epoch"]) > self._merit(self.kept_epoch)
        ):
            self.kept_epoch = record["epoch"]
            self.kept_weights = {k: v.clone() for k, v in self.network.state_dict().items()}
        record["seconds"] = time.perf_counter() - start
        return record

    def validate(self, mixed_precision: bool) -> tuple[dict[str, float], np.ndarray]:
        cases = self.validation
        probabilities = score(self.network, self.pixels, cases, self.training, mixed_precision)
        return tuning_scores(cases.labels(self.settings["classes"]), probabilities), probabilities

    def state(self) -> Json:
        return {
            "network": self.network.state_dict(),
            "optimiser": self.optimiser.state_dict(),
            "history": self.history,
            "kept_epoch": self.kept_epoch,
            "kept_weights": self.kept_weights,
        }

    def restore(self, state: Json) -> None:
        self.network.load_state_dict(state["network"])
        self.optimiser.load_state_dict(state["optimiser"])
        self.history = state["history"]
        self.kept_epoch, self.kept_weights = state["kept_epoch"], state["kept_weights"]

    def _merit(self, epoch: int) -> tuple[float, float]:
        record = self.history[epoch - 1]
        return record[f"validation_{self.training['select_by']}"], -record["validation_loss"]

    def _fit(self, epoch: int) -> dict[str, float]:
        # Chance depends on seed and epoch alone, so a resumed run repeats an unbroken one.
        random = np.random.default_rng([self.settings["seed"], epoch])
        torch.manual_seed(int(random.integers(2**62)))
        batch_size = self.training["batch_size"]
        order = random.permutation(len(self.train))
        if len(order) % batch_size == 1:
            order = order[:-1]  # batch normalisation cannot learn from a batch of one
        rows = self.pixels.batches(torch.from_numpy(self.train.sample(random)[order]), batch_size)
        labels = torch.from_numpy(self.labels[order]).to(self.pixels.device).split(batch_size)

        self.network.train()
        outputs = []
        for step, batch in enumerate(zip(rows, labels, strict=True)):
            rate = learning_rate(self.training, epoch, step, len(rows))
            set_rate(self.optimiser, rate)
            outputs.append(self._step(*batch))
        logits = torch.cat(outputs).cpu().double()  # the epoch's only wait for the device
        if not logits.isfinite().all():
            raise UserError(
                f"The loss stopped being finite in epoch {epoch + 1}. Lower "
                "`training.learning_rate`, or set `training.precision: float32`."
            )
        scores = tuning_scores(self.labels[order], logits.softmax(dim=1).numpy())
        return {"learning_rate": rate} | {f"train_{name}": value for name, value in scores.items()}

    def _step(self, rows: Tensor, labels: Tensor) -> Tensor:
        images = augmented_input(self.pixels.read(rows), self.black, self.training)
        with torch.autocast(images.device.type, torch.bfloat16, enabled=self.mixed_precision):
            logits: Tensor = self.network(images).float()
        torch.autograd.backward(functional.cross_entropy(logits, labels))
        if self.training["gradient_clip"]:
            torch.nn.utils.clip_grad_norm_(
                self.network.parameters(), self.training["gradient_clip"]
            )
        self.optimiser.step()
        self.optimiser.zero_grad()
        return logits.detach()
