# The canyon's two base stations as the two arrays of one link. Its episodes are long enough for a handover.
extends: canyon
steps: 100
radio: {join_base_stations: true}
