"""Who is who in a whole book, and who says what. decide.py tells the order of the steps."""
