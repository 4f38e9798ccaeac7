"""The largest inputs accepted. Each is well above real use; docs/limits.md lists them."""

MAX_POINTS = 5_000_000
MAX_IMAGE_PIXELS = 50_000_000
MAX_CUBE_SAMPLES = 16_777_216
MAX_GRID_CELLS = 50_000_000
MAX_GRID_LAYERS = 128
MAX_DETECTIONS = 1024
MAX_DETECTIONS_BYTES = 1_048_576  # in one message; each box is decoded in Python
MAX_BEAMS = 4096
MAX_BEAM_ID = 2_147_483_647  # `beam` is an Int32
MAX_ARRAYS = 64
MAX_MESSAGE_BYTES = 268_435_456
MAX_DATAGRAM_BYTES = 65_000  # from a radio to the bridge
MAX_YAML_BYTES = 262_144
MAX_YAML_DEPTH = 32
MAX_YAML_VALUES = 100_000  # after aliases are expanded
MAX_MODEL_BYTES = 402_653_184  # unpacked
MAX_CARD_BYTES = 16_777_216  # a model's card.json
MAX_UNPACKED_BYTES = 137_438_953_472  # a bag compressed by file, in the temporary folder
