//! Legalization and instruction selection for hardie.
