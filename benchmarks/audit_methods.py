"""Audits every method and trainer at ε=1: as it is, and with all its noise cut tenfold.

    python benchmarks/audit_methods.py --only marginal pategan --network-runs 8

Cells are lower bounds on ε. Those of one audit hold together with 95% confidence.
"""

import argparse
import time
from dataclasses import dataclass, replace
from functools import partial
from unittest.mock import patch

from measure import HISTORIES, markdown, networks

import dpsynth
from dpsynth.auditing.methods import MARGINAL_RUNS, SLOW_RUNS, fit_and_sample
from dpsynth.private.mechanisms import Accountant, NoisyMax

TESTS = (
    *("histograms", "relations", "undeclared labels", "extreme values"),
    *("lone outlier", "broken pattern"),
)


@dataclass(frozen=True)
class Faulty:
    """Draws less noise than it charges for. The rest of the fit still believes the charge."""

    honest: partial
    cut: float
    only_training: bool

    def __call__(self, frame, schema, rows):
        def quiet(accountant, mechanism, answer):
            if isinstance(mechanism, NoisyMax):
                mechanism = replace(mechanism, inverse_scale=mechanism.inverse_scale * self.cut)
            # Trainers' sums are in fine ticks, and so have a far larger sensitivity than counts.
            elif not self.only_training or getattr(mechanism, "sensitivity", 0) > 2**15:
                multiplier = mechanism.noise_multiplier / self.cut
                mechanism = replace(mechanism, noise_multiplier=multiplier)
            return release(accountant, mechanism, answer)

        release = Accountant.release
        with patch.object(Accountant, "release", quiet):
            return self.honest(frame, schema, rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    methods = ["marginal", *networks(), HISTORIES]
    parser.add_argument("--only", nargs="+", choices=methods, default=methods)
    parser.add_argument("--trainer", choices=("pate", "dpsgd"), help="by default, each")
    parser.add_argument("--cuts", nargs="+", type=float, default=[1, 10])
    parser.add_argument("--only-training", action="store_true", help="spare the histograms' noise")
    parser.add_argument("--warm-start", type=float)
    parser.add_argument("--marginal-runs", type=int, default=MARGINAL_RUNS)
    parser.add_argument("--network-runs", type=int, default=SLOW_RUNS)
    parser.add_argument("--declared-only", action="store_true", help="skip the slowest table")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()

    header = ["Method", "Trainer", "Noise", "Fits", *TESTS, "Verdict", "Seconds"]
    print(markdown(header, []), flush=True)
    for method in arguments.only:
        network = method != "marginal"
        for trainer in networks().get(method, [None]):
            if trainer and arguments.trainer not in (None, trainer):
                continue
            warm_start = arguments.warm_start if network else None
            own = dpsynth.Synthesizer(method, epsilon=1.0, privacy=trainer, warm_start=warm_start)
            honest = partial(fit_and_sample, own)
            for cut in arguments.cuts:
                start = time.perf_counter()
                result = dpsynth.audit_method(
                    honest if cut == 1 else Faulty(honest, cut, arguments.only_training),
                    epsilon=1.0,
                    runs=arguments.network_runs if network else arguments.marginal_runs,
                    jobs=arguments.jobs,
                    undeclared=not arguments.declared_only,
                )
                bounds = {bound.name: f"{bound.epsilon:.2f}" for bound in result.bounds}
                cells = [
                    *(method, trainer or "", "honest" if cut == 1 else f"÷{cut:g}", result.runs),
                    *(bounds.get(test, "") for test in TESTS),
                    *(result.verdict, round(time.perf_counter() - start)),
                ]
                print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
