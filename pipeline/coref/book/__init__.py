"""Who is who in a whole book, and who says what.

story.py defines the terms that all these files use, and decide.py runs the steps in their order.
"""
