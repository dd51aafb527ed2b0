"""Which units of one representation have a partner in another?"""
