"""The typed functions of `bten`, by family. Each picks an overload of `torch.ops.bten`."""
