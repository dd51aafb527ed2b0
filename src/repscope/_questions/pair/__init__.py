"""Are two representations alike?"""
