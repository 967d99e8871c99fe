"""The page's former place, until saving imports it from `zicheck.report.page`."""

from zicheck.report.page import report_html

__all__ = ["report_html"]
