//! Holds and runs the code that a jitscope controller links.
