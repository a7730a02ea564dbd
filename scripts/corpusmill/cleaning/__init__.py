"""Verdicts, and the models and kernels that rules work with."""
