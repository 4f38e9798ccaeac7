"""The model file, the tracker step, probing and support sets (onnxruntime)."""
