"""Train your own torch module and score it like ours: python examples/own_model.py BAG REPORT.html"""

import sys

import torch

from beam_tracking_ros import api


class Mine(torch.nn.Module):
    def __init__(self, history: int, beams: int) -> None:
        super().__init__()
        self.along_beams = torch.nn.Conv1d(history, 5, 15, padding=7)  # one output a horizon
        self.from_position = torch.nn.Linear(2, beams)

    def forward(self, inputs: api.Inputs) -> torch.Tensor:
        powers = (inputs.powers / 2).exp().nan_to_num()  # 1 at the strongest beam, 0 where not measured
        return (
            self.along_beams(powers) + self.from_position(inputs.position[:, :2].nan_to_num() / 30)[:, None]
        )


bag, report = sys.argv[1:]
examples = api.examples(bag, feedback="best", history=4, fold="0/5")
inputs, best = api.as_tensors(examples.inputs), torch.tensor(examples.best)
module = Mine(*inputs.powers.shape[1:])
optimiser = torch.optim.Adam(module.parameters(), 0.05)
for _ in range(150):
    optimiser.zero_grad()
    torch.nn.functional.cross_entropy(module(inputs).transpose(1, 2), best, ignore_index=-1).backward()
    optimiser.step()

evaluation = api.evaluate(bag, api.own_model("mine", module, examples), feedback="best", fold="0/5")
evaluation.write_report(report)
for name in ("mine", "repeat-last-beam", "nearest-position"):
    print(f"{name}: {evaluation.scores(name)['horizons'][0]['loss_db']:.3f} dB")
