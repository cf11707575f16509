"""Time one private step of a 160-256-256-1 critic on 512 rows and one core, beside Opacus's.

python benchmarks/private_step.py
"""

import statistics
import time
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
import torch
from measure import markdown
from opacus import GradSampleModule
from opacus.grad_sample import GradSampleModuleFastGradientClipping
from opacus.optimizers import DPOptimizer, DPOptimizerFastGradientClipping
from opacus.utils.fast_gradient_clipping_utils import DPLossFastGradientClipping
from opacus.utils.uniform_sampler import UniformWithReplacementSampler
from torch import Tensor, nn

from accounting import Cost, SubsampledGaussian
from dpsynth.io.reading import open_parts
from dpsynth.private.expressions import Bins, Labels
from dpsynth.private.gradients import one_hot
from dpsynth.private.mechanisms import Accountant
from dpsynth.private.rows import View
from dpsynth.private.table import PrivateTable

COLUMNS, LABELS, PEOPLE, BATCH = 16, 10, 32_768, 512
BOUND, MULTIPLIER, RATE = 1.0, 1.0, 0.01
ROUNDS, STEPS_A_ROUND = 15, 20
STEPS = ROUNDS * (STEPS_A_ROUND + 1)
CODES = np.random.default_rng(0).integers(LABELS, size=(PEOPLE, COLUMNS))

Step = Callable[[], None]


def critic() -> nn.Module:
    return nn.Sequential(
        nn.Linear(COLUMNS * LABELS, 256),
        nn.LeakyReLU(0.2),
        nn.Linear(256, 256),
        nn.LeakyReLU(0.2),
        nn.Linear(256, 1),
    )


class Criterion(nn.Module):
    """The loss on real rows. Ghost clipping switches `reduction` to get one for each."""

    reduction = "mean"

    def forward(self, scores: Tensor, _: None = None) -> Tensor:
        losses = nn.functional.softplus(-scores[:, 0])
        return losses.mean() if self.reduction == "mean" else losses


class RowLoss(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.critic = critic()

    def forward(self, rows: Tensor, draws: Tensor) -> Tensor:
        return nn.functional.softplus(-self.critic(rows)[:, 0])


def ours() -> Step:
    """Through the private table: a Poisson sample, its encoding, clipping and secure noise."""
    frame = pd.DataFrame(CODES, columns=[f"column {at}" for at in range(COLUMNS)])
    table = PrivateTable(open_parts(frame), View([]), Accountant(Cost(1e6, 1e-6)))
    labels, bin_of_cell = tuple(map(str, range(LABELS))), np.array([0, 0, *range(LABELS)])
    columns = [Bins(Labels(name, labels), bin_of_cell) for name in frame]
    loss = RowLoss()
    schedule = SubsampledGaussian(MULTIPLIER, BATCH / PEOPLE, STEPS)
    door = table.start_dpsgd(columns, loss, schedule, 1e-9)
    weights = nn.utils.parameters_to_vector(loss.parameters()).detach()
    nn.utils.vector_to_parameters(weights, loss.parameters())

    def step() -> None:
        weights.sub_(door.step(loss.state_dict(), BOUND), alpha=RATE / BATCH)

    return step


def theirs(ghost: bool) -> Step:
    """Opacus samples rows that are already encoded, with no loader, and draws torch's own noise."""
    rows = one_hot(CODES, [LABELS] * COLUMNS)
    batches = iter(
        UniformWithReplacementSampler(num_samples=PEOPLE, sample_rate=BATCH / PEOPLE, steps=STEPS)
    )
    module = (
        GradSampleModuleFastGradientClipping(critic(), max_grad_norm=BOUND, use_ghost_clipping=True)
        if ghost
        else GradSampleModule(critic())
    )
    optimizer = (DPOptimizerFastGradientClipping if ghost else DPOptimizer)(
        torch.optim.SGD(module.parameters(), RATE),
        noise_multiplier=MULTIPLIER,
        max_grad_norm=BOUND,
        expected_batch_size=BATCH,
    )
    criterion = DPLossFastGradientClipping(module, optimizer, Criterion()) if ghost else Criterion()

    def step() -> None:
        optimizer.zero_grad()
        criterion(module(rows[next(batches)]), None).backward()
        optimizer.step()

    return step


def milliseconds(step: Step, count: int) -> float:
    """Processor time, after one step to refill the caches that the last contender emptied."""
    step()
    start = time.process_time()
    for _ in range(count):
        step()
    return 1000 * (time.process_time() - start) / count


if __name__ == "__main__":
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "Full backward hook")
    contenders = {
        "dpsynth": (ours(), STEPS_A_ROUND),
        "Opacus, ghost clipping": (theirs(ghost=True), STEPS_A_ROUND),
        "Opacus, default hooks": (theirs(ghost=False), 1),
    }
    rounds = [[milliseconds(*each) for each in contenders.values()] for _ in range(ROUNDS)]
    medians = list(map(statistics.median, zip(*rounds, strict=True)))
    rows = [
        [name, f"{median:.1f}", f"{median / medians[0]:.2f}"]
        for name, median in zip(contenders, medians, strict=True)
    ]
    print(markdown(["Step", "Median, ms", "Ratio"], rows))
