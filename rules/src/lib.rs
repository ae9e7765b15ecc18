//! The compiler of hardie's rule files.
