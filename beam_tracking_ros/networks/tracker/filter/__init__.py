"""The filter's network: a ResNet across the beams and an LSTM through time, around a Bayes filter.

    predict:  prior(j) = (1 - e) sum_i belief(i) K(j - i - travel) + e / beams      prediction.py
    update:   belief(j) ∝ prior(j)^a exp(ResNet(report)(j))                         update.py
    forecast: predict again, then each beam's probability and expected loss         outlook.py

The LSTM sets the travel, the blur K and the chance e of a jump. No weight depends on the number of beams.
Time is counted in report periods and direction in beams, in the filter's order.

The plain numbers in these files scale a feature to about 1, or set a gate's value before training. The
weights were trained with them, so a change to any needs `beamtrack pretrain` again.

Tensors are (n, channels, beams), so one number for each link is (n, 1, 1), and several are (n, 1, any). The
forecast puts an axis of leads after the first. All of them so broadcast without being reshaped, which counts:
at one link's size, an exported operator costs the same whatever it does.
"""
