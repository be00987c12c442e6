"""Triton kernels."""

# Triton 3.10 fuses multiplications and additions only on request.
COMPILE_OPTIONS = {"enable_fp_fusion": True}
