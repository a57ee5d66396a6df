"""Nonlinear models: choosing their terms, adapting them, and inverting them to predistort."""
