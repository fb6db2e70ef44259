"""The explorer: one HTML file that shows a bundle's sources, stages and passes side by side."""

from drydock.views.explorer.catalogue import Catalogue
from drydock.views.explorer.live import LivePage
from drydock.views.explorer.page import write_page

__all__ = ["Catalogue", "LivePage", "write_page"]
