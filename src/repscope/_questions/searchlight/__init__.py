"""Where in the brain?"""
