"""`make gpu-check`. Only its children import torch, so no fault of the GPU can stop the report."""
