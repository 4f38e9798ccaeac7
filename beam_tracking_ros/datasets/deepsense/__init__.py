"""DeepSense 6G: real 60 GHz measurements from a roadside base station."""
