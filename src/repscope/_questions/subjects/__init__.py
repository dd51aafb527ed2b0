"""Which model explains these brains?"""
