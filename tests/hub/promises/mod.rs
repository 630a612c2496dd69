//! Promises of docs/security.md and docs/admission.md that no other test covers.
