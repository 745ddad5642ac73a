"""Checks on instruments, samples and fits."""
