//! Register allocation and frames for hardie.
