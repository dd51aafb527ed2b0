"""Where do these models differ, and by more than seeds do?"""
