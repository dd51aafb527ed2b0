"""Is x closer to one model than to another?"""
