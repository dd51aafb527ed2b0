"""Reports: one HTML file each, which opens offline and runs no script."""
