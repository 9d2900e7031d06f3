"""From results to figures and HTML files. It knows no analysis, and estimates nothing."""
