"""The tuned constants of finding and following things, each with its unit and its reason."""

# Pictures.
PICTURE_SIZE = (240, 135)  # pixels; a car at 20 m is 20 across, and a finer picture costs more than it tells
LEAST_CHANGE = 0.05  # of the mean brightness; more than a cloud changes a shadow by in one step
LEAST_STEP = 0.07  # s between the pictures that are searched, so that a slow car moves by a pixel
WARM_UP = 1.5  # s for which a new background holds the cars of its first picture, so that they show in parts
PART_ERROR = 0.05  # of the view, by which such a part lies off its car's centre
RELIGHTING = 0.07  # s over which the background follows the light

# Clouds and radar.
CELL = 0.4  # m; an empty cell or two joins the parts of a car, and keeps two lanes apart
REACH = 51.2  # m from the array
HEIGHTS = (0.35, 4.5)  # m above the road: over kerbs, and under trees and signs
LONGEST = 20.0  # m; a longer cluster is a wall
SETTLING = 3.0  # s after the first scan, from which walls are background
PARKING = 20.0  # s, roughly, after which a car that stands still is too
FEWEST_POINTS = 4  # fewer are rain, or noise
ECHO_OVER_NOISE = 10.0  # dB; a cube's 30,000 cells of noise stay under it
ECHO_SPAN = 25.0  # dB under the strongest echo at a range, below which cells hold only its side lobes

# A camera that moves sees everything change.
RESTLESS_SHARE = 0.4  # of one picture, from which its background is begun anew
RESTLESS_MEAN = 0.3  # of the pictures on average, from which the camera is taken to move
RESTLESS_WINDOW = 4.0  # s of that average: longer than a lorry takes to pass
REST = 30.0  # s for which it is then left alone

# Tracks. Lengths count in the thing's own width, so that these serve any view.
JITTER = {"boxes": 0.02, "camera": 0.02, "lidar": 0.02, "radar": 0.08}  # widths by which an edge is off
FIRST_SPEED = 2.0  # widths/s, deviation for a new track: 9 m/s for a car
SWERVE = 0.25  # widths/s by which the speed wanders in a second
GROWTH = 0.15  # widths by which the width does
MISMATCH = 0.5  # of the gap between a track's width and its box's, by which its centre may be off
OUTGROWN = 2.5  # widths from which a box is another thing; two cars that merge make at most 2
JUMP_LIFE = 0.2  # s over which a jump leaves a track in doubt: about until a report has judged it
LOST = 0.2  # widths of doubt about its place, at which an unseen track ends
