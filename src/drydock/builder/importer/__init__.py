"""`drydock import`: a Triton cache as a bundle."""
