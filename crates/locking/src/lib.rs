//! Ranked locks whose order the compiler checks, with deadlock detection.
