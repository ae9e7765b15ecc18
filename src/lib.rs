//! An optimizing x86-64 back end.
