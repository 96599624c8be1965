"""One HTML page that needs no network, for whoever has to decide.

`run`, `forecast` and `study` each fill a `ReportPage`, and `question` puts a scenario into words.
"""
