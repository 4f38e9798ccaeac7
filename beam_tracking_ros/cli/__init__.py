"""The beamtrack command: parse, call, print."""
