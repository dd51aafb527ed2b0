"""Which items agree?"""
