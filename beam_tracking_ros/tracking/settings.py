"""The tuned constants of the running tracker, each with its unit and its reason.

None is set for one site. They were chosen on the test rig and on validation drives. Limits of size, the
scales that a network was trained with, and the constants of `candidates/` stand beside their code.
"""

# Choosing the beam and the probes.
SWITCH_COST = 0.04  # dB that another beam must be expected to gain, so that noise causes no switch
STANDING_PATIENCE = 0.15  # dB times s that a link which stands still forgoes before it switches
TEACHING_WORTH = 1.8  # slots for which what a probe teaches of the direction stays useful
SEARCH_WINDOW = 1.5  # slots for each dB of the lobe's depth, over which the cost of not searching adds up
LOOK_SLOTS = 3.0  # between two probes of a place where only the sensors expect the link
LOOKS_BACK = 3.0  # probes a slot for a blocked path's return; the network forgets such a path
JUMP_LEAD = 2.0  # dB by which a beam off the main lobe must outdo it, in one reading or summed over a few
LOBE_SPREAD = 0.3  # share of its depth by which a real lobe may differ from the plain one
LEVEL_SPREAD = 1.5  # dB by which the link's level may differ from the last report's
EXACT_NOISE = 0.6  # dB of noise under which the strongest probe of a slot is believed at once
HANDOVER_HOLD = 0.5  # s after a handover in which only a blockage undoes it

# The site memory. A window is how much experience a value averages over, and so how fast it fades.
QUIRK_WINDOW = 60.0  # readings of one beam
HABIT_WINDOW = 40.0  # s in one part of the codebook, for how the link moves there and how often it is blocked
PLACE_WINDOW = 3.0  # s at one bearing

# Priors.
DIRECT_SPREAD = 0.02  # share of the codebook by which GNSS may misplace the direct path
TRUST_WINDOW = 16.0  # reports over which a prior, or an offset of the radio's clock, must agree with them

# The link's state.
SILENCE = 1.0  # s without a usable report, or without a signal, before the state says so
BLOCKED_DROP = 4.5  # dB under the clear level at which the link counts as blocked
FADE_RATE = 6.0  # dB/s by which the level may fall without a blockage, as the vehicle drives away
SEARCH_DROP = 8.0  # dB of sudden fall that starts a search; the network alone waits a few slots too long
LOST_LOSS = 3.0  # dB of expected loss at which the tracker does not know where the link is
FLAT_CONTRAST = 0.5  # dB by which the served beam must surely stand out, or there is no signal
