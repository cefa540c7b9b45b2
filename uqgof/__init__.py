"""Does a fitted density agree with data, within the fit's own uncertainty?"""
