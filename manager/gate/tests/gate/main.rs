mod approval;
mod blind_spots;
mod broker;
mod changes;
mod commits;
mod diff;
mod documents;
mod pass;
mod postings;
mod procedures;
mod profile;
mod queues;
mod same_change;
mod screen;
mod spellings;
mod suggest;
mod wire;

use deskgate_gate::profile::Profile;

const DEMO_PROFILE: &str =
    include_str!("../../../../golden-images/goods-receipt/profiles/goods-receipt.toml");

fn parse(source: &str) -> Profile {
    Profile::parse(source.as_bytes()).unwrap()
}

fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
