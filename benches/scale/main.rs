//! fleetgate at KubeFleet's published scale, each figure beside its baseline. Linux only.
//!
//! `cargo bench --bench scale -- NAME...` runs the named parts. docs/performance.md has the results.

mod bare;
mod check;
mod checks;
mod content;
mod history;
mod load;
mod measure;
mod memory;
mod on_change;
mod pages;
mod reviews;
mod runs;
mod seed;
#[path = "../../tests/hub/support/mod.rs"]
#[expect(dead_code, unused_imports, reason = "the tests use the rest")]
mod support;

const PARTS: [(&str, fn()); 17] = [
    ("reviews", reviews::small),
    ("large-review", reviews::large),
    ("verdict", reviews::verdict),
    ("content", content::wide),
    ("start", runs::start),
    ("run", runs::alone),
    ("next-cluster", runs::next_cluster),
    ("stock", runs::beside_stock),
    ("crowd", runs::crowd),
    ("change", on_change::latency),
    ("idle", on_change::idle),
    ("history", history::growth),
    ("memory", memory::cache),
    ("abuse", memory::under_abuse),
    ("check", check::growth),
    ("checks", checks::cost),
    ("pages", pages::cost),
];

fn main() {
    let names: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    if let [role, address] = &names[..]
        && role == bare::ROLE
    {
        return bare::serve(address);
    }
    let known = PARTS.map(|(name, _)| name);
    assert!(names.iter().all(|name| known.contains(&&**name)), "the parts are {known:?}");
    for (name, part) in
        PARTS.into_iter().filter(|(name, _)| names.is_empty() || names.iter().any(|wanted| wanted == name))
    {
        println!("\n# {name}");
        part();
    }
}
