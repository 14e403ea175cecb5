"""`python -m gpuclust` reports the installation."""

from gpuclust import show_versions

show_versions()
