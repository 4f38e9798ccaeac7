"""The filter follows a line of beams. A codebook is one line or several, and this package joins them."""
