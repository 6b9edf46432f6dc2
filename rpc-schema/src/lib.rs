//! The versioned protocol between a jitscope controller and its executor.
