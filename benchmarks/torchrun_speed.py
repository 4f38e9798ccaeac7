"""Two torchrun workers against one process: held-out loss, its spread between seeds, and the speed-up.

    python benchmarks/torchrun_speed.py BAG [--seeds 3] [--steps 300]

Each process has one thread. Models learn without fold 0/5 and are scored on it with feedback `best`.
"""

import argparse
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FOLD = "0/5"


def train_each_seed(bag, seeds, steps, folder):
    """All seeds in one process, so that imports are paid once. Only the gradient stages are timed."""
    from beam_tracking_ros import api
    from beam_tracking_ros.learning.loop import Trainer

    seconds, fit = [], Trainer.fit

    def timed_fit(trainer, stage):
        started = time.perf_counter()
        fit(trainer, stage)
        seconds[-1] += time.perf_counter() - started

    Trainer.fit = timed_fit
    for seed in range(seeds):
        seconds.append(0.0)
        api.train(bag, folder / f"{seed}.beam", fold=FOLD, seed=seed, steps=steps, patience=10**6)
    if os.environ.get("RANK", "0") == "0":
        (folder / "seconds.json").write_text(json.dumps(seconds))


def launcher(workers):
    if workers == 1:
        return [sys.executable]
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        place = ["--master-addr=127.0.0.1", f"--master-port={probe.getsockname()[1]}"]
    return [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={workers}", *place]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bag")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--into", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.into:
        return train_each_seed(options.bag, options.seeds, options.steps, options.into)
    os.environ.update(OMP_NUM_THREADS="1", GLOO_SOCKET_IFNAME="lo")
    from beam_tracking_ros import api

    losses, seconds = {}, {}
    for workers in (1, 2):
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([*launcher(workers), __file__, *sys.argv[1:], "--into", folder], check=True)
            seconds[workers] = statistics.median(json.loads(Path(folder, "seconds.json").read_text()))
            models = sorted(Path(folder).glob("*.beam"))
            evaluation = api.evaluate(options.bag, models, "best", fold=FOLD, radio="ideal")
        losses[workers] = [evaluation.scores(str(each))["horizons"][0]["loss_db"] for each in models]
        each = " ".join(f"{loss:.4f}" for loss in losses[workers])
        mean = statistics.mean(losses[workers])
        print(
            f"{workers} worker(s): loss {mean:.4f} dB (seeds: {each}), {seconds[workers]:.1f} s", flush=True
        )
    gap, spread = statistics.mean(losses[2]) - statistics.mean(losses[1]), max(losses[1]) - min(losses[1])
    print(f"Two workers lose {gap:+.4f} dB against one, whose seeds span {spread:.4f} dB")
    print(f"Speed-up: {seconds[1] / seconds[2]:.2f}")
    return int(gap > spread)


if __name__ == "__main__":
    sys.exit(main())
