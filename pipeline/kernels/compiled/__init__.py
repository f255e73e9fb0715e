"""The code that numba compiles. Nothing here checks bounds, so the callers in kernels/ do.

Most functions return nothing, and write their results into arrays that they are given.
"""
