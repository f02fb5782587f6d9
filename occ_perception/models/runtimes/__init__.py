"""What runs a network: TensorRT, OpenVINO or PyTorch, and their cached, checked engines."""
