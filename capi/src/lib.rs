//! The C interface to jitscope.
