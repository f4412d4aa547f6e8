//! The command, as a user runs it.

mod advise;
mod bad_input;
mod docs;
mod exploring;
mod findings;
mod gate;
mod groups;
mod leftovers;
mod lessons;
mod logs;
mod presets;
mod released;
mod reports;
mod running;
mod schema;
mod support;
mod system;
mod trials;
mod untested;
mod variants;
