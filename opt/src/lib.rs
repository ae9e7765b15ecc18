//! The middle end of hardie: analyses and passes.
