"""Where the vehicle and its sensors are."""
