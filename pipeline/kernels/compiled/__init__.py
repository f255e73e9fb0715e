"""The code that numba compiles. Nothing here checks bounds."""
