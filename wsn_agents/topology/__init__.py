"""Networks: layouts, links, clusters, weights, spectra and scripted change."""
