"""The course of a neural fit: the mean, then the shape. Each is first tried on all but some held-out
episodes, and then finished on the whole log."""

from dataclasses import dataclass
from typing import Any

from fde import archive
from fde.methods import divergence, find_method
from fde.neural.heads import Head, make_head
from fde.neural.held_out import HeldOut
from fde.neural.logged import LoggedRows
from fde.neural.means import MeanFit
from fde.neural.payoff import Payoff
from fde.neural.placing import place, unplaced
from fde.neural.schedules import SHAPE_HIDDEN, SHARE_HIDDEN, Refit, Schedules
from fde.neural.shapes import ShapeFit
from fde.neural.training import diverged
from fde.specs.job import JobSettings

MOST_OVERFLOW = 0.01


def head_for(settings: JobSettings, dimensions: int) -> Head:
    model = settings.model
    return make_head(
        find_method(settings.method.name).family, model.components or 1, dimensions, model.mean == "separate"
    )


@dataclass
class Fitted:
    shape: ShapeFit
    diagnostics: dict[str, Any]
    held_out: list[dict[str, float]]
    """For each reward column."""


class Stages:
    def __init__(self, rows: LoggedRows, payoff: Payoff) -> None:
        self.rows, self.payoff, settings = rows, payoff, rows.task.settings
        self.schedules = Schedules(settings, rows.trainer)
        self.head = head_for(settings, len(payoff.scale))
        self.divergence = divergence(settings.method, len(payoff.scale))

    def fit_share(self) -> MeanFit:
        share = MeanFit("share", self.payoff.of_leaving(), SHARE_HIDDEN)
        share.train("", self.schedules.of_share(share.steps_needed))
        return share

    def fit_return(self) -> Fitted:
        rows, schedules = self.rows, self.schedules
        shape, held_out = self._fit_apart() if schedules.model.mean == "separate" else self._fit_jointly()
        if shape.overflow() > MOST_OVERFLOW:
            raise diverged("its spread grew past what the log's rewards can add up to")
        diagnostics = self.placed.diagnostics | {"steps": rows.trainer.steps_taken}
        if schedules.model.steps:
            diagnostics["training_share"] = schedules.share_of_usual(len(rows), shape.mean.steps_needed)
        return Fitted(shape, diagnostics, held_out)

    def _fit_jointly(self) -> tuple[ShapeFit, list[dict[str, float]]]:
        self.placed = unplaced(self.payoff, self.schedules)
        self.shaping = self.schedules.of_shape(len(self.rows), self.placed.mean.steps_needed)
        self.schedules.expect(self.shaping.steps // 2)
        shape = ShapeFit(self.placed.mean, self.head, self.schedules.hidden)
        shape.train(self.divergence, self.shaping)
        return shape, []

    def _fit_apart(self) -> tuple[ShapeFit, list[dict[str, float]]]:
        rows, held = self.rows, HeldOut(self.rows)
        with rows.reweighed(~held.mask):
            trial = place(rows, self.payoff, self.schedules, held)
        self.placed = trial.refitted(finish := Refit.to_finish(held.mask.mean()))
        self.shaping = self.schedules.of_shape(len(rows), trial.mean.steps_needed)
        shape = ShapeFit(self.placed.mean, self.head, SHAPE_HIDDEN)
        with rows.reweighed(~held.mask):
            shape.train(self.divergence, self.shaping)
        measures = held.measure(shape.copy("trial", trial.mean), self.placed.mean)
        shape = shape.copy(finish.name, self.placed.mean)
        shape.train(self.divergence, finish.of(self.shaping))
        shape.settle()
        return shape, measures

    def fit_replicates(self, shape: ShapeFit) -> list[bytes]:
        """Each is an archive of its mean's and its shape's networks."""
        task, trainer = self.rows.task, self.rows.trainer

        def fit(number: int) -> bytes:
            refit = Refit.for_replicate(number)
            with self.rows.reweighed(task.resampling.of_rows(number)), trainer.forgetting():
                twin = shape.copy(refit.name, self.placed.refitted(refit).mean)
                twin.train(self.divergence, refit.of(self.shaping))
                if twin.mean.is_separate:
                    twin.settle()
            return archive.pack(archive.Stored.of(mean=twin.mean.network.store(), shape=twin.network.store()))

        if task.checkpoints and task.settings.replicates:
            return task.checkpoints.replicates(task.settings.replicates, fit, trainer.state)
        return [fit(number) for number in range(task.settings.replicates)]
