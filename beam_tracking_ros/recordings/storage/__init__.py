"""The files that recordings are kept in: MCAP, sqlite3 and ROS 1 bags."""
