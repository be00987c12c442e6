"""Renders tables as figures, Table A1 and the HTML report."""
