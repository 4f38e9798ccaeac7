"""The tuned constants of telling the link among the candidates, each with its unit and its reason.

Experience is counted in crossings: the way that the link has gone, as a share of the line of beams.
A blur is the lobe's width times the readings' noise in dB. The filter's own error grows with both.
"""

# The map from a view to the beams.
WINDOW = 4.0  # crossings that a place remembers, so a sensor that was turned is learnt anew in about two
DOUBT = 0.5  # crossings after which a place is half believed
LONGEST_STEP = 0.05  # crossings that one report counts for, and between two fits of the curve
MOUNT_ERROR = 0.04  # share of the line by which a stated mount may be off: 4 degrees of a quarter turn

# The trust in that map.
HIT = 3.0  # times likelier than chance that the map must make the link's direction, for a hit
RECORD_WINDOW = 2.0  # crossings over which the hits are averaged; any vehicle can fit the map for one
CHANCE_RECORD = 0.25  # share of hits that other traffic on the same road reaches
GOOD_RECORD = 0.5  # and that earns full trust
STATED_RECORD = (
    0.7  # with which a stated mount begins, so that it outlasts a pass in which the link is hidden
)

# A candidate.
LIFE = 0.35  # s for which a reading, or the user's own prior, holds
SCORE_WINDOW = 1.0  # s over which its agreement with the reports counts; tracks swap as they cross
STRAY = 0.05  # the lift of one that lies elsewhere, so that one bad report does not dismiss the link
NEWCOMER = -2.0  # the score of one that appears during a drive; one good report makes up for it
REPORT_ERROR = 0.4  # blurs; also its prior's least width, since the filter follows a narrower one blindly
OFFSET_SHARE = 0.4  # of the spread about the map that is a vehicle's own; the rest is the filter's error
OFFSET_WAY = 0.5  # crossings over which that offset changes, as the vehicle's aspect does
MISFIT_WINDOW = 0.25  # s over which its misses widen its prior: about as long as two cars are merged
WORST_VARIANCE = 2.0  # times its prior's least variance, beyond which it is left out, as while cars merge
FAINT = 0.05  # the sum under which a view's prior is left out; the filter leans on a faint one too
