//! The `bayplan` command, as its users run it.

#![allow(clippy::unwrap_used)]

mod configure;
mod examples;
mod flavors;
mod inspect;
mod jobs;
mod manual;
mod run;
mod served;
mod simulate;
mod what_if;
mod workspace;
