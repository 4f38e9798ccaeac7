"""The store shared by cloud and edge."""
