"""The functions that `pipeline` exports, and that the commands call.

A setting that is left out comes from project/defaults.py. Functions import most of what they need
when they run, so that torch is loaded only with the first model.
"""
