"""Batches of training crops, cut and disguised by tensor operations on the device."""
