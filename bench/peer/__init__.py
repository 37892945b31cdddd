"""The runtime against onnxruntime-web, on one device in one run."""
