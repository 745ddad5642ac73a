"""LHC-MR (Darrous, Mounier and Kutalik 2021) on simulated genomes."""
