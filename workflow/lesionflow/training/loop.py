"""The one training loop, for every model, recipe, view and class count, and the lesion finder."""

import math
import time
from functools import cached_property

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
from lesionflow.training.hardware import choose_kernels, place
from lesionflow.training.optimiser import build_optimiser, learning_rate, set_rate
from lesionflow.training.precision import allow_tf32, choose_precision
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
        self.black = torch.tensor(black, device=pixels.device).view(-1, 1, 1)
        self.optimiser = build_optimiser(self.network, self.training)
        self.precision = choose_precision(self.training["precision"], pixels.device)
        self.scaler = torch.GradScaler(
            pixels.device.type, enabled=self.precision.half == torch.float16
        )
        choose_kernels(network, pixels.device, self.precision.half, self.training["image_size"])
        self.history: list[Json] = []
        self.kept_epoch = 0
        self.kept_weights: dict[str, Tensor] = {}

    @cached_property
    def labels(self) -> np.ndarray:
        return self.train.labels(self.settings["classes"])

    def run_epoch(self) -> Json:
        """Train and validate the next epoch, and keep its weights if it is the best so far."""
        start = time.perf_counter()
        record: Json = {"epoch": len(self.history) + 1, **self.fit(len(self.history))}
        scores, _ = self.validate(self.precision.validates_mixed)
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
            "scaler": self.scaler.state_dict(),
            "history": self.history,
            "kept_epoch": self.kept_epoch,
            "kept_weights": self.kept_weights,
        }

    def restore(self, state: Json) -> None:
        self.network.load_state_dict(state["network"])
        self.optimiser.load_state_dict(state["optimiser"])
        self.scaler.load_state_dict(state["scaler"])
        self.history = state["history"]
        self.kept_epoch, self.kept_weights = state["kept_epoch"], state["kept_weights"]

    def _merit(self, epoch: int) -> tuple[float, float]:
        record = self.history[epoch - 1]
        return record[f"validation_{self.training['select_by']}"], -record["validation_loss"]

    def fit(self, epoch: int) -> dict[str, float]:
        # Chance depends on seed and epoch alone, so a resumed run repeats an unbroken one.
        random = np.random.default_rng([self.settings["seed"], epoch])
        torch.manual_seed(int(random.integers(2**62)))
        batch_size = self.training["batch_size"]
        order = random.permutation(len(self.train))
        if len(order) % batch_size == 1:
            order = order[:-1]  # batch normalisation cannot learn from a batch of one
        images = self.pixels.batches(self.train.sample(random)[order], batch_size)
        targets = [self.pixels.split(each[order], batch_size) for each in self.targets(random)]

        self.network.train()
        outputs = []
        for step, batch in enumerate(zip(images, *targets, strict=True)):
            rate = learning_rate(self.training, epoch, step, math.ceil(len(order) / batch_size))
            set_rate(self.optimiser, rate)
            outputs.append(self._step(*batch))
        outcome = torch.cat(outputs).cpu().double()  # the epoch's only wait for the device
        # Steps whose gradients overflow are skipped, and each halves the scale.
        if not outcome.isfinite().all() or self.scaler.get_scale() < 1:
            raise UserError(
                f"The loss stopped being finite in epoch {epoch + 1}. Lower "
                "`training.learning_rate`, or set `training.precision: float32`."
            )
        scores = self.training_scores(order, outcome)
        return {"learning_rate": rate} | {f"train_{name}": value for name, value in scores.items()}

    def targets(self, random: np.random.Generator) -> list[np.ndarray]:
        """What `loss` needs of each case beside its images."""
        chance = self.training["drop_views"]
        if not chance and self.train.present.all():
            return [self.labels]
        return [self.labels, self.train.views_to_train_on(chance, random)]

    def loss(self, stored: Tensor, *targets: Tensor) -> tuple[Tensor, Tensor]:
        """A batch's loss, and what `training_scores` needs of each of its cases."""
        labels, *present = targets
        logits = self.forward(augmented_input(stored, self.black, self.training), *present)
        return functional.cross_entropy(logits, labels), logits

    def training_scores(self, order: np.ndarray, outcome: Tensor) -> dict[str, float]:
        return tuning_scores(self.labels[order], outcome.softmax(dim=1).numpy())

    def forward(self, *inputs: Tensor) -> Tensor:
        half = self.precision.half
        with torch.autocast(self.pixels.device.type, half, enabled=half is not None):
            output: Tensor = self.network(*inputs)
        return output.float()

    def backpropagate(self, *batch: Tensor) -> Tensor:
        """Leave one batch's gradients on the network."""
        with allow_tf32(self.precision.tf32):
            loss, outcome = self.loss(*batch)
            torch.autograd.backward(self.scaler.scale(loss))
        return outcome.detach()

    def _step(self, *batch: Tensor) -> Tensor:
        outcome = self.backpropagate(*batch)
        if self.training["gradient_clip"]:
            self.scaler.unscale_(self.optimiser)
            torch.nn.utils.clip_grad_norm_(
                self.network.parameters(), self.training["gradient_clip"]
            )
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.optimiser.zero_grad()
        return outcome
