//! Every rule with a case that breaks it and a near miss, against the pure function that decides it.
