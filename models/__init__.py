"""The network: training, cross-validated scoring and saved weights."""
