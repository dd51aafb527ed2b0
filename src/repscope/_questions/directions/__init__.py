"""Which directions do two representations share, and which changed?"""
