"""Objects of other libraries: pandas, xarray, AnnData, rsatoolbox and torch."""
