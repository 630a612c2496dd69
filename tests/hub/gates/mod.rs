//! Gates and holds that no user may get past.
