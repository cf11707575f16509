"""Put your own networks under either trainer: a generator, and a model with a loss for each row."""

import tempfile
from pathlib import Path

from torch import Tensor, nn

import dpsynth
from dpsynth import simulated


class MyGenerator(dpsynth.Generator):
    """Never sees a real row, so any layer will do. The trainer brings the critic or teachers."""

    def __init__(self, layout: dpsynth.Layout) -> None:
        super().__init__(layout)
        self.network = nn.Sequential(
            nn.Linear(self.noise_size, 32), nn.ReLU(), nn.Linear(32, layout.bins)
        )

    def logits(self, noise: Tensor) -> Tensor:
        return self.network(noise)


class MyAutoencoder(dpsynth.RowModel):
    """Under DP-SGD `losses` sees real rows, as one-hots of their bins, and must keep them apart."""

    noise_size = 4
    draws = 4  # the normal numbers that each row gets, since a loss may not draw its own
    learning_rate = 0.05

    def __init__(self, layout: dpsynth.Layout) -> None:
        super().__init__(layout)
        self.encoder = nn.Linear(layout.bins, self.noise_size)
        self.decoder = nn.Linear(self.noise_size, layout.bins)

    def logits(self, noise: Tensor) -> Tensor:
        return self.decoder(noise)

    def losses(self, rows: Tensor, draws: Tensor) -> Tensor:
        mean = self.encoder(rows)
        return 2 * self.surprise(self.logits(mean + 0.5 * draws), rows) + mean.square().sum(1) / 2


class Centred(MyAutoencoder):
    """A mistake: through the mean, one person would move everyone's gradient."""

    def losses(self, rows: Tensor, draws: Tensor) -> Tensor:
        return super().losses(rows - rows.mean(dim=0), draws)


def share_over_65(table) -> str:
    return f"{(table.age[table.insurance == 'public'] >= 65).mean():.0%}"


patients = simulated.patients(10_000).to_pandas()[["age", "sex", "insurance", "smoker"]]
print(f"Of the publicly insured, {share_over_65(patients)} are 65 or over.")

# Short runs from scratch, to show the trainers at work. The defaults do better.
TRAINERS = {"pate": {"rounds": 4, "steps": 20}, "dpsgd": {"steps": 150}}

with tempfile.TemporaryDirectory() as scratch:
    ledger = Path(scratch, "ledger.sqlite")
    for kind in (MyGenerator, MyAutoencoder):
        for trainer, settings in TRAINERS.items():
            model = dpsynth.Synthesizer(
                kind, epsilon=3.0, privacy=trainer, warm_start=0, settings=settings
            ).fit(patients, ledger=ledger)
            print(f"{kind.__name__} under {trainer}: {share_over_65(model.sample())}")

    try:
        dpsynth.Synthesizer(Centred, epsilon=3.0).fit(patients, ledger=ledger)
    except dpsynth.InputError as refusal:  # before any budget is spent
        print(refusal)
